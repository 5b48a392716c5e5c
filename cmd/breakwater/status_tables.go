package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

// The flows and the busiest callers share the columns that follow their names.

const (
	nameWidth = 35
	// briefRows is how many of the busiest callers are listed without --busiest.
	briefRows = 3
	maxRules  = 3
)

func rates(r status.Summary, seconds float64) (cells []string) {
	for _, n := range []uint64{r.Passed, r.Cached, r.Denied, r.Stale, r.Failed, r.Shed} {
		cells = append(cells, perSecond(n, seconds))
	}
	return cells
}

func writeRow(out io.Writer, name string, cells ...string) {
	row := fmt.Sprintf("  %-*s", nameWidth, name)
	for _, cell := range cells {
		row += fmt.Sprintf(" %-6s", cell)
	}
	fmt.Fprintln(out, strings.TrimRight(row, " "))
}

func renderLanes(out io.Writer, w status.Webhook) {
	const columns = "%-10s %-9s %-5v %v"
	writeRow(out, "", fmt.Sprintf("reviews/s in the last %.0fs", max(w.Recent.Seconds, 1)))
	writeRow(out, fmt.Sprintf(columns, "FLOW", "CIRCUIT", "SLOTS", "QUEUED"), "PASSED", "CACHED", "DENIED", "STALE", "FAILED", "SHED")
	// A verdict with advice needs the room that unused flows would take.
	crowded := w.Diagnosis.Next != ""
	for _, lane := range w.Lanes {
		if crowded && len(lane.Outcomes)+lane.InUse+lane.Queued == 0 && lane.Circuit.Is(breaker.Closed) {
			continue
		}
		name := string(lane.Flow)
		if !lane.Kind.Is(review.TokenReview) {
			name = strings.ToLower(strings.TrimPrefix(strings.TrimSuffix(string(lane.Kind), "Review"), "Subject"))
			if !lane.Flow.Is(breaker.Known) {
				name += "*"
			}
		}
		writeRow(out, printable(fmt.Sprintf(columns, name, lane.Circuit, lane.InUse, lane.Queued)), rates(lane.Outcomes.Summary(), w.Recent.Seconds)...)
	}
}

// renderBusiest lists every caller, or else the few with the most reviews that did not pass.
func renderBusiest(out io.Writer, w status.Webhook, all bool) {
	b := w.Busiest
	if b == nil {
		if all || w.Diagnosis.Trouble == "flood" || w.Diagnosis.Trouble == "sources" {
			fmt.Fprintln(out, "  To see who is busiest, ask over admin.socket: use --config or --socket.")
		}
		return
	}
	label := func(what string, callers []status.Caller) []status.Caller {
		for i, c := range callers {
			callers[i].Name = printable(cmp.Or(string(c.By), what) + " " + c.Name)
		}
		return callers
	}
	rows := slices.Concat(label("", slices.Clone(b.Families)), label("user", slices.Clone(b.Users)), label("path", slices.Clone(b.Paths)))
	if !all {
		slices.SortStableFunc(rows, func(a, b status.Caller) int {
			return cmp.Or(cmp.Compare(b.Total()-b.Passed, a.Total()-a.Passed), cmp.Compare(b.Passed, a.Passed))
		})
		rows = rows[:min(len(rows), briefRows)]
	}
	switch {
	case len(rows) == 0:
	case w.Observed != nil:
		writeRow(out, "BUSIEST, in reviews/s", "PASSED", "CACHED", "DENIED", "STALE", "FAILED", "SHED")
	default:
		writeRow(out, "BUSIEST")
	}
	for _, c := range rows {
		name := []rune(c.Name)
		if len(name) > nameWidth && all {
			writeRow(out, c.Name)
			name = nil
		} else if len(name) > nameWidth {
			name = slices.Concat(name[:nameWidth/2-1], []rune("..."), name[len(name)-nameWidth/2+1:])
		}
		cells := rates(status.Summary{Passed: c.Passed, Denied: c.Denied + c.Refused, Stale: c.Stale, Failed: c.Failed, Shed: c.Shed}, b.Seconds)
		cells[1] = "-" // a hit is not read, so nobody knows whose it is
		writeRow(out, string(name), cells...)
	}
}

// renderRules prints each rule whole on one line, so that it can be copied.
func renderRules(out io.Writer, busiest *status.Busiest) (offered bool) {
	if busiest == nil {
		return false
	}
	var rules []string
	for _, c := range busiest.Families {
		if c.Refuse != "" && len(rules) < maxRules {
			rules = append(rules, c.Refuse)
		}
	}
	if len(rules) > 0 {
		writeWrapped(out, "  ", "No token like these has passed since startup. If no user has one, give the webhook this refuse rule, merged with any that it has:")
		fmt.Fprintf(out, "    refuse: [%s]\n", printable(strings.Join(rules, ", ")))
	}
	return len(rules) > 0
}
