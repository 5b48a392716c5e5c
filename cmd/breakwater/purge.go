package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/breakwater/breakwater/proxy"
	"github.com/breakwater/breakwater/proxy/server"
	"github.com/breakwater/breakwater/proxy/status"
)

func newPurgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge --config FILE (--user NAME | --token-stdin | --all)",
		Short: "Drop cached verdicts from the running process and its peers",
		Long: `Drop cached verdicts from the process on this host, through admin.socket.
With peers it purges them too, and exits 1 unless every one confirms.

A reply in flight cannot bring one back, nor can a restart. In an outage, --all
takes away every stale answer and so locks out every user of the webhook.

It does not clear:
  - The token itself. Revoke it at the webhook first, or it is allowed again.
  - kube-apiserver's own cache: by default up to 2m10s for a token and 5m for
    access. Only a restart of kube-apiserver ends that sooner.
  - Each kubelet's own cache: by default 2m more, for calls to its API.
  - Open watches, exec sessions and port forwards. They last until they close.`,
		Example: `  breakwater purge --config breakwater.yaml --user alice
  breakwater purge --config breakwater.yaml --token-stdin < token.txt`,
		Args: onlyFlags,
	}
	subject := addSubjectFlags(cmd)
	cmd.Flags().BoolVar(&subject.All, "all", false, "drop every verdict of every webhook")
	cmd.MarkFlagsMutuallyExclusive("user", "token-stdin", "all")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := subject.prepare(cmd); err != nil {
			return err
		}
		result, err := askAbout[server.PurgeResult](cmd, subject)
		switch {
		case errors.Is(err, errUnreachable):
			return fmt.Errorf("%w\nNothing was purged. If it is stopped and has a state.dir, delete the file \"allows\" there before it starts. "+
				"With peers, which would hand the allows back, purge on another node instead", err)
		case err != nil:
			return fmt.Errorf("%w\nThe purge may not have happened. It is safe to repeat", err)
		}
		return reportPurge(cmd.OutOrStdout(), subject.Subject, result)
	}
	return cmd
}

// reportPurge prints two lines, and between them one for each peer that did not confirm.
// It does not repeat the user's name, in case a token was given as one.
func reportPurge(out io.Writer, request proxy.Subject, result server.PurgeResult) error {
	fmt.Fprintf(out, "Purged %s and %s on this node", status.Count(result.Allows, "allow"), status.Count(result.Denials, "denial"))
	if result.Allows+result.Denials == 0 && !request.All {
		fmt.Fprint(out, " (nothing matched)")
	}
	peersErr := reportReceipts(out, result.Peers)
	fmt.Fprintln(out, "Not cleared: kube-apiserver's own cache (by default 2m10s), open watches, and the token at the webhook; see purge --help.")
	var stateErr error
	if result.StateError != "" {
		stateErr = fmt.Errorf("the state file was not rewritten, so a restart could bring the allows back: %s; mend that and purge again", printable(result.StateError))
	}
	return errors.Join(stateErr, peersErr)
}

// reportReceipts ends the first line.
func reportReceipts(out io.Writer, receipts *status.Receipts) error {
	if receipts == nil {
		fmt.Fprintln(out, ". Run this on each other node too.")
		return nil
	}
	var missing []status.Receipt
	for _, r := range receipts.Peers {
		if r.Confirmed {
			fmt.Fprintf(out, "; %s confirmed", printable(r.Address))
		} else {
			missing = append(missing, r)
		}
	}
	if len(receipts.Peers) == 0 {
		fmt.Fprint(out, ". No peer is known, and any that joins will be told")
	}
	fmt.Fprintln(out, ".")
	for _, r := range missing {
		fmt.Fprintf(out, "Peer %s did NOT confirm: %s\n", printable(r.Address), printable(r.Detail))
	}
	switch {
	case receipts.Error != "":
		return fmt.Errorf("this node cannot listen for peers, so none has been told: %s; purge on another node too", printable(receipts.Error))
	case len(missing) > 0:
		return fmt.Errorf("%s did not confirm. A peer that is away will be told when it returns; one that is running but cut off may give the allows until then, so purge there too",
			status.Count(len(missing), "peer"))
	}
	return nil
}
