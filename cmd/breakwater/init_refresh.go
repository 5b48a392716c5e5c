package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/setup"
)

func newRefreshCommand() *cobra.Command {
	var (
		dir, name, source string
		force             bool
	)
	cmd := &cobra.Command{
		Use:   "refresh --out DIR",
		Short: "Bring init's copies of the webhooks' credentials up to date",
		Long: `Read each webhook's originals again (its kubeconfig, CA, tokens and client
certificate), and replace the copies that differ. A running Breakwater takes
them up within seconds. Its config is not touched. Files that init makes from
kube-apiserver's own are brought up to date too.

Run it as root after a renewal, or let breakwater-refresh.timer run it.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if name != "" && source == "" {
			return usageError{errors.New("--name goes with --from-kubeconfig")}
		}
		folder, err := setup.Open(dir)
		if err == nil && source != "" {
			err = folder.SetSource(name, source)
		}
		if err != nil {
			return err
		}
		// It says nothing when all is up to date, since the timer runs it every minute.
		changed, err := folder.Refresh(force)
		for _, path := range changed {
			fmt.Fprintln(cmd.OutOrStdout(), "refreshed", printable(path))
		}
		return err
	}
	flags := cmd.Flags()
	flags.StringVar(&dir, "out", "", "the `DIR` that init wrote to")
	flags.StringVar(&source, "from-kubeconfig", "", "the original kubeconfig `FILE` from now on, if it has moved or init has no record of it")
	flags.StringVar(&name, "name", "", "the `NAME` of the webhook that --from-kubeconfig is for, if there are several")
	flags.BoolVar(&force, "force", false, "also replace a copy that was edited by hand")
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("out"), cmd.MarkFlagDirname("out")))
	return cmd
}
