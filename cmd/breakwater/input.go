package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/breakwater/breakwater/config/userfile"
)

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
	var data []byte
	var err error
	if fd := int(os.Stdin.Fd()); term.IsTerminal(fd) {
		data, err = promptForToken(fd, cmd.ErrOrStderr())
	} else {
		data, err = userfile.ReadFrom(cmd.InOrStdin(), "standard input", userfile.Secret)
	}
	if err != nil {
		return "", fmt.Errorf("cannot read the token: %w", err)
	}
	words := strings.Fields(string(data))
	if len(words) == 2 && strings.EqualFold(words[0], "Bearer") {
		words = words[1:]
	}
	switch {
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
