package main

import (
	"bytes"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

const clearScreen = "\x1b[H\x1b[2J"

// watchStatus outlasts failures, so that it can be left running through a restart.
func watchStatus(cmd *cobra.Command, endpoints []adminEndpoint, how view, interval time.Duration) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	before := "\n"
	if term.IsTerminal(int(os.Stdout.Fd())) {
		before = clearScreen
	}
	for {
		var frame bytes.Buffer
		if how.format == outputText {
			fmt.Fprintf(&frame, "%sEvery %s, at %s\n", before, interval, time.Now().Format(time.TimeOnly))
		}
		failure := showStatus(ctx, &frame, endpoints, how)
		if ctx.Err() != nil {
			return nil
		}
		if _, err := frame.WriteTo(cmd.OutOrStdout()); err != nil {
			return err
		}
		if failure != nil {
			cmd.PrintErrln(failure)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
	}
}
