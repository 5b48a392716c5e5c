package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/breakwater/breakwater/proxy"
	"github.com/breakwater/breakwater/proxy/status"
)

func newExplainCommand() *cobra.Command {
	var (
		file, socket string
		subject      proxy.Subject
		tokenStdin   bool
	)
	cmd := &cobra.Command{
		Use:   "explain --config FILE (--user NAME | --token-stdin)",
		Short: "Say why a user or a token is in or out, and until when",
		Long: `Say when a user or a token was last allowed, how long a stale allow would carry
them, and their last denial or failure. It asks the process on this host through
admin.socket. It changes nothing, and does not call the webhook.`,
		Args: onlyFlags,
	}
	format := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if subject.User == "" && !tokenStdin {
			return usageError{errors.New("give --user a name, or use --token-stdin")}
		}
		to, err := guardedEndpoint(cmd, file, socket)
		if err == nil && tokenStdin {
			subject.Token, err = readToken(cmd)
		}
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), statusTimeout)
		defer cancel()
		body, _ := json.Marshal(subject) // strings cannot fail
		known, err := callAdmin[status.Explanation](ctx, to, http.MethodPost, "/explain", body)
		if err != nil {
			return err
		}
		if *format == outputJSON {
			return writeJSON(cmd.OutOrStdout(), known, "  ")
		}
		_, err = io.WriteString(cmd.OutOrStdout(), renderExplanation(known, tokenStdin, time.Now()))
		return err
	}
	flags := cmd.Flags()
	flags.StringVar(&file, "config", "", "the config `FILE` that names admin.socket; it need not be valid")
	flags.StringVar(&socket, "socket", "", "the admin socket's `PATH`, in place of the config's")
	flags.StringVar(&subject.User, "user", "", "the user's `NAME`, as the webhook gives it")
	flags.BoolVar(&tokenStdin, "token-stdin", false, "explain the token on standard input")
	cmd.MarkFlagsMutuallyExclusive("user", "token-stdin")
	return cmd
}
