package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/breakwater/breakwater/proxy/status"
)

// rateTable has a row for each of several groups of reviews, and a column for each way that they end.
type rateTable struct {
	*tabwriter.Writer
	seconds float64
}

// newRateTable takes the headings of the first columns, parted by tabs. The table must be flushed.
func newRateTable(out io.Writer, headings string, seconds float64) rateTable {
	fmt.Fprintf(out, "\n  Reviews a second, over the last %.0fs:\n", max(seconds, 1))
	table := rateTable{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), seconds}
	fmt.Fprintf(table, "  %s\tPASSED\tCACHED\tDENIED\tSTALE\tFAILED\tSHED\n", headings)
	return table
}

func (t rateTable) row(s status.Tally, cells ...string) {
	for _, n := range []uint64{s.Passed, s.Cached, s.Denied + s.Refused, s.Stale, s.Failed, s.Shed} {
		cells = append(cells, perSecond(n, t.seconds))
	}
	for i, cell := range cells {
		cells[i] = printable(cell)
	}
	fmt.Fprintf(t, "  %s\n", strings.Join(cells, "\t"))
}

func renderLanes(out io.Writer, w status.Webhook) {
	table := newRateTable(out, "KIND\tFLOW\tCIRCUIT\tQUEUED", w.Recent.Seconds)
	for _, lane := range w.Lanes {
		kind := strings.TrimPrefix(strings.TrimSuffix(string(lane.Kind), "Review"), "Subject")
		table.row(lane.Outcomes.Tally(), kind, string(lane.Flow), string(lane.Circuit), fmt.Sprint(lane.Queued))
	}
	_ = table.Flush() // the caller's writer keeps its own error
}

func renderBusiest(out io.Writer, w status.Webhook) {
	b := w.Busiest
	if b == nil {
		fmt.Fprintln(out, "  To see who is busiest, ask over admin.socket: use --config or --socket.")
		return
	}
	table := newRateTable(out, "BUSIEST at "+printable(w.Name)+", less cache hits", b.Seconds)
	list := func(what string, busiest []status.Caller) {
		for _, c := range busiest {
			table.row(c.Tally, cmp.Or(string(c.By), what)+" "+c.Name)
		}
	}
	list("family", b.Families)
	list("user", b.Users)
	list("path", b.Paths)
	_ = table.Flush() // the caller's writer keeps its own error
}

// perSecond never rounds something down to nothing.
func perSecond(n uint64, seconds float64) string {
	switch rate := float64(n) / max(seconds, 1); {
	case n == 0:
		return "0"
	case rate < 0.1:
		return "<0.1"
	case rate < 10:
		return fmt.Sprintf("%.1f", rate)
	default:
		return fmt.Sprintf("%.0f", rate)
	}
}
