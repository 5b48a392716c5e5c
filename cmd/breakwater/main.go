// Command breakwater is a reverse proxy that protects kube-apiserver from a
// slow webhook, and the webhook from kube-apiserver.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/setup"
)

// The exit codes that every subcommand shares.
const (
	exitFailure = 1
	exitUsage   = 2
)

// usageError marks a mistake in the command line rather than in what it names.
type usageError struct{ error }

func main() {
	root := newRootCommand()
	parsed := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		// Cobra checks these after this hook, too late to tell them from a failure.
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		parsed = err == nil
		return err
	}
	cmd, err := root.ExecuteC()
	if err == nil {
		return
	}
	// A file's name, or a line of it, must not act on the terminal.
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(os.Stderr, printable(strings.ReplaceAll(line, "\t", "    ")))
	}
	if !parsed || errors.As(err, new(usageError)) || errors.As(err, new(setup.UsageError)) {
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		os.Exit(exitUsage)
	}
	os.Exit(exitFailure)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "breakwater",
		Short:         "Keep a slow webhook from taking kube-apiserver down with it",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		newServeCommand(),
		newCheckCommand(),
		newSchemaCommand(),
		newDoctorCommand(),
		newStatusCommand(),
		newExplainCommand(),
		newPurgeCommand(),
		newInitCommand(),
		newInjectCommand(),
		newVersionCommand(),
	)
	return root
}

// version is stamped by the Makefile with -ldflags "-X main.version=...".
var version = "dev"

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "breakwater %s (%s, %s/%s)\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
