package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"
	"golang.org/x/term"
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

// writeJSON also escapes the control characters that JSON allows as they are.
func writeJSON[T any](w io.Writer, value T, indent string) error {
	var encoded, out bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	_, err := out.WriteTo(w)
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
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))
	return &format
}

// onlyFlags is cobra.NoArgs without the echo, since a stray argument may be a token.
func onlyFlags(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	hint := "name the config with --config"
	if cmd.Flags().Lookup("token-stdin") != nil {
		hint += "; a token goes on standard input, with --token-stdin"
	}
	return fmt.Errorf("%s takes no arguments; %s", cmd.Name(), hint)
}

// readToken takes one token from standard input, without echo at a terminal.
func readToken(cmd *cobra.Command) (string, error) {
	const maxToken = 1 << 20
	var data []byte
	var err error
	if fd := int(os.Stdin.Fd()); term.IsTerminal(fd) {
		data, err = promptForToken(fd, cmd.ErrOrStderr())
	} else {
		data, err = io.ReadAll(io.LimitReader(cmd.InOrStdin(), maxToken+1))
	}
	if err != nil {
		return "", fmt.Errorf("cannot read the token: %w", err)
	}
	words := strings.Fields(strings.TrimPrefix(string(data), "\ufeff"))
	if len(words) == 2 && strings.EqualFold(words[0], "Bearer") {
		words = words[1:]
	}
	switch {
	case len(data) > maxToken:
		return "", errors.New("standard input is larger than 1 MiB; give the token alone")
	case len(words) == 0:
		return "", errors.New("standard input holds no token")
	case len(words) > 1 || printable(words[0]) != words[0]:
		return "", errors.New("standard input holds more than one word, or is not UTF-8 text; give the token alone")
	}
	return words[0], nil
}

// promptForToken reads in raw mode, where Ctrl-C is a key and so cannot leave
// the terminal with its echo off.
func promptForToken(fd int, out io.Writer) ([]byte, error) {
	state, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	defer func() { _ = term.Restore(fd, state) }()
	line, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, out}, "").ReadPassword("Token: ")
	if errors.Is(err, io.EOF) {
		err = errors.New("canceled")
	}
	return []byte(line), err
}
