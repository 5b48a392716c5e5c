package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/breakwater/breakwater/proxy/status"
)

func writeJSON[T any](w io.Writer, value T, indent string) error {
	_, err := w.Write(status.JSON(value, indent))
	return err
}

// outputFormat is the value of -o.
type outputFormat string

const (
	outputText outputFormat = "text"
	outputJSON outputFormat = "json"
)

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "FORMAT" }

func (f *outputFormat) Set(s string) error {
	if s != string(outputText) && s != string(outputJSON) {
		return errors.New("use text or json")
	}
	*f = outputFormat(s)
	return nil
}

func outputFlag(cmd *cobra.Command) *outputFormat {
	format := outputText
	cmd.Flags().VarP(&format, "output", "o", "text or json")
	cobra.CheckErr(completeFrom(cmd, "output", outputText, outputJSON))
	return &format
}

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

// screen is text for a terminal. Its methods escape all that they are given, but for labels.
type screen struct{ bytes.Buffer }

// line is never wrapped.
func (s *screen) line(format string, args ...any) {
	fmt.Fprintln(s, printable(fmt.Sprintf(format, args...)))
}

func (s *screen) say(label, format string, args ...any) {
	writeWrapped(s, label, fmt.Sprintf(format, args...))
}

func (s *screen) sayIf(applies bool, label, format string, args ...any) {
	if applies {
		s.say(label, format, args...)
	}
}

// distance is how far a moment is from now, either way.
func distance(t time.Time) time.Duration { return time.Since(t).Abs().Round(time.Second) }
