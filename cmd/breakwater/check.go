package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/server"
)

func newCheckCommand() *cobra.Command {
	var (
		file              string
		strict, skipFiles bool
	)
	cmd := &cobra.Command{
		Use:   "check --config FILE",
		Short: "Validate a config offline and print the settings in effect",
		Long: `Validate a config and the files it names, without using the network.

Standard output is a config with every default filled in, and ends with the
time for which a revoked token can keep working. Warnings go to standard error.`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(file)
			if err != nil {
				return err
			}
			warnings := cfg.Warnings
			if !skipFiles {
				if warnings, err = server.Check(cfg); err != nil {
					return err
				}
			}
			settings, err := cfg.YAML()
			if err != nil {
				return err
			}
			if _, err := fmt.Fprintf(cmd.OutOrStdout(), "%s\n%s", settings, revocationBounds(cfg.Webhooks)); err != nil {
				return err
			}
			for _, warning := range warnings {
				cmd.PrintErrln("warning:", printable(warning))
			}
			if strict && len(warnings) > 0 {
				return fmt.Errorf("%s is valid, but --strict allows no warning", file)
			}
			cmd.PrintErrln(file, "is valid")
			return nil
		},
	}
	requireConfigFlag(cmd, &file)
	cmd.Flags().BoolVar(&strict, "strict", false, "exit 1 on a warning too")
	cmd.Flags().BoolVar(&skipFiles, "skip-files", false, "do not open the files that the config names, as in CI")
	return cmd
}

func requireConfigFlag(cmd *cobra.Command, file *string) {
	cmd.Flags().StringVar(file, "config", "", "the config `FILE`")
	_ = cmd.MarkFlagRequired("config") // fails only for a flag that does not exist
}

// revocationBounds is YAML comments, so that the whole output still loads.
func revocationBounds(webhooks []config.Webhook) string {
	var b strings.Builder
	b.WriteString("# Revocation bound: how long Breakwater can go on allowing what the webhook no longer does.\n")
	for _, w := range webhooks {
		when := ""
		if w.Mode == config.ModeObserve {
			when = " (0s while it observes; once it enforces)"
		}
		tokens, access := w.Cache, w.Authorization
		fmt.Fprintf(&b, "#   %s%s\n", w.Name, when)
		fmt.Fprintf(&b, "#     tokens: %s = allowTTL %s + staleFor %s\n", tokens.AllowTTL+tokens.StaleFor, tokens.AllowTTL, tokens.StaleFor)
		fmt.Fprintf(&b, "#     access: %s = allowTTL %s + staleFor %s\n", access.AllowTTL+access.StaleFor, access.AllowTTL, access.StaleFor)
		if w.Deadline.Value > min(tokens.AllowTTL+tokens.StaleFor, access.AllowTTL+access.StaleFor) {
			fmt.Fprintf(&b, "#     but never under the deadline, %s, for which equal reviews share a call\n", w.Deadline.Value)
		}
	}
	b.WriteString(`# Add kube-apiserver's own cache: by default 2m10s for tokens and 5m for access.
# A kubelet remembers a token for 2m more, for calls to its own API.
# "breakwater doctor --apiserver-manifest FILE" gives the sum. Open watches outlive it.
`)
	return b.String()
}
