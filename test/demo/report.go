package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/breakwater/breakwater/test/internal/stats"
)

// summary is what one replay measured.
type summary struct {
	nodeRequests, nodesIn int
	// The waits include requests that were turned away or gave up.
	nodeMedian, nodeP90, badMedian time.Duration
	badIn                          int
	// firstLogin is from the outage's end to the first new login, if there was one.
	firstLogin  time.Duration
	calls, peak int
}

// summarize is called once every request has finished.
func (c *cluster) summarize(recovered time.Time) summary {
	s := summary{calls: c.hook.Calls(), peak: c.hook.Peak()}
	waits, in := map[caller][]time.Duration{}, map[caller]int{}
	for _, sample := range c.samples {
		waits[sample.caller] = append(waits[sample.caller], sample.took)
		if !sample.in {
			continue
		}
		in[sample.caller]++
		if sample.caller == newLogin && s.firstLogin == 0 && sample.ended.After(recovered) {
			s.firstLogin = sample.ended.Sub(recovered)
		}
	}
	s.nodeRequests, s.nodesIn, s.badIn = len(waits[node]), in[node], in[badToken]
	s.nodeMedian, s.nodeP90, s.badMedian = stats.Median(waits[node]), stats.Percentile(waits[node], 90), stats.Median(waits[badToken])
	return s
}

const progressRow = "%5s  %-9s  %-16s %12s   %-16s %12s\n"

func printProgressHeading(out io.Writer) {
	fmt.Fprintf(out, "nodes in:   nodes that authenticated in the last %.0f s\n", recently.Seconds())
	fmt.Fprint(out, "at webhook: calls with a worker or waiting for one\n\n")
	fmt.Fprintf(out, "%18s%-32s%s\n", "", "WITHOUT BREAKWATER", "WITH BREAKWATER")
	fmt.Fprintf(out, progressRow, "time", "backend", "nodes in", "at webhook", "nodes in", "at webhook")
}

func printProgress(out io.Writer, second int, phase string, direct, protected *cluster) {
	bar := func(in int) string {
		filled := in * 10 / nodes
		return fmt.Sprintf("%s%s %d/%d", strings.Repeat("#", filled), strings.Repeat(".", 10-filled), in, nodes)
	}
	fmt.Fprintf(out, progressRow, fmt.Sprint(second, " s"), phase,
		bar(direct.nodesIn()), fmt.Sprint(direct.hook.InFlight()), bar(protected.nodesIn()), fmt.Sprint(protected.hook.InFlight()))
}

func printResults(out io.Writer, r results) {
	const row = "%-40s %19s %17s\n"
	fmt.Fprintf(out, "\n"+row, "", "WITHOUT BREAKWATER", "WITH BREAKWATER")
	for _, line := range []struct {
		name  string
		value func(summary) string
	}{
		// Rounded down, so that 100% means every one.
		{"Node requests that got in", func(s summary) string { return fmt.Sprint(100*s.nodesIn/s.nodeRequests, "%") }},
		{"A node's wait, median", func(s summary) string { return wait(s.nodeMedian) }},
		{"A node's wait, 90th percentile", func(s summary) string { return wait(s.nodeP90) }},
		{"A bad token's wait, median", func(s summary) string { return wait(s.badMedian) }},
		{"Bad tokens that got in", func(s summary) string { return fmt.Sprint(s.badIn) }},
		{"First new login after the outage", func(s summary) string { return wait(s.firstLogin) }},
		{"Calls to the webhook", func(s summary) string { return fmt.Sprint(s.calls) }},
		{"Most calls at the webhook at once", func(s summary) string { return fmt.Sprint(s.peak) }},
	} {
		fmt.Fprintf(out, row, line.name, line.value(r.direct), line.value(r.protected))
	}
	fmt.Fprintln(out, "\n`make incident` runs this with a real kube-apiserver and gunicorn.")
}

func wait(d time.Duration) string {
	switch {
	case d == 0:
		return "none"
	case d < time.Second:
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	default:
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
}
