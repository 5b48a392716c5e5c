package main

import (
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/breakwater/breakwater/proxy/status"
)

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain --config FILE (--user NAME | --token-stdin)",
		Short: "Say why a user or a token is in or out, and until when",
		Long: `Say when a user or a token was last allowed, how long a stale allow would carry
them, and their last denial or failure. It asks the process on this host through
admin.socket. It changes nothing, and does not call the webhook.`,
		Args: onlyFlags,
	}
	format, subject := outputFlag(cmd), addSubjectFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := subject.prepare(cmd); err != nil {
			return err
		}
		known, err := askAbout[status.Explanation](cmd, subject)
		if err != nil {
			return err
		}
		if *format == outputJSON {
			return writeJSON(cmd.OutOrStdout(), known, "  ")
		}
		_, err = io.WriteString(cmd.OutOrStdout(), renderExplanation(known, subject.tokenStdin, time.Now()))
		return err
	}
	return cmd
}
