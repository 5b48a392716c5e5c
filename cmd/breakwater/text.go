package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
)

// screenWidth is where prose is wrapped.
const screenWidth = 80

// printable escapes whatever could move the cursor, retitle the window or
// reorder a line. Text from a webhook, a certificate or a peer goes through it.
func printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// writeWrapped writes text after a label, escaped, and indents further lines to match.
func writeWrapped(w io.Writer, label, text string) {
	line, empty := label, true
	for word := range strings.FieldsSeq(printable(text)) {
		if !empty && len(line)+1+len(word) > screenWidth {
			fmt.Fprintln(w, line)
			line, empty = strings.Repeat(" ", len(label)), true
		}
		if !empty {
			line += " "
		}
		line, empty = line+word, false
	}
	fmt.Fprintln(w, line)
}

func count[N int | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
