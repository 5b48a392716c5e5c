package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/breakwater/breakwater/proxy/status"
)

// renderPeers writes nothing if peers are off.
func renderPeers(out io.Writer, s *status.Peers, now time.Time) {
	if s == nil {
		return
	}
	fmt.Fprintf(out, "\nPeers of %s\n", printable(s.Address))
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, peer := range s.Peers {
		state, heard := strings.ReplaceAll(string(peer.State), "_", " "), "never heard"
		if peer.CatchingUp {
			state += ", catching up"
		}
		if !peer.LastHeard.IsZero() {
			heard = fmt.Sprintf("heard %s ago", age(now, peer.LastHeard))
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\n", printable(peer.Address), printable(state), heard)
	}
	_ = table.Flush() // the caller's writer keeps its own error
	if len(s.Peers) == 0 {
		fmt.Fprintln(out, "  None is known.")
	}
	for _, problem := range s.Problems() {
		writeWrapped(out, "  ! ", problem)
	}
}
