package main

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/breakwater/breakwater/proxy/status"
)

// details writes the evidence behind a diagnosis.
func (s *screen) details(w status.Webhook) {
	const mebibyte = 1 << 20
	label := func(text string) string { return fmt.Sprintf("  %-12s ", printable(text)) }
	s.line("%s (%s): %s -> %s", w.Name, w.Mode, w.Path, w.Upstream)
	for _, c := range w.Conditions {
		s.say(label(string(c.Status)), "%s, for %s: %s", c.Type, distance(c.Since), c.Message)
	}
	slots, recent, cache := w.Slots, w.Recent, w.Cache
	s.say(label("Slots"), "%d in use, peak %d; limit %d, up to %d; %d stalled, %d with no caller left",
		slots.InUse, slots.Peak, cmp.Or(slots.WorkingLimit, slots.Limit), max(slots.GrowTo, slots.Limit), slots.Stalled, slots.Abandoned)
	for _, r := range w.Replicas {
		s.say(label("Replica"), "%s %s %s: %d in use, %d of %d failed", r.Address, r.State, r.Reason, r.InUse, r.Failures, r.Calls)
	}
	s.say(label("Calls"), "%s/s, latency p50 %s, p99 %s; %d late, %d failed, %d retried", perSecond(recent.Calls, recent.Seconds),
		status.Roughly(recent.LatencyP50Seconds), status.Roughly(recent.LatencyP99Seconds), recent.LateCalls, recent.FailedCalls, recent.Retries)
	s.say(label("Cache"), "%s, %s; allows take %.1f of %.0f MiB", status.Count(cache.Allows, "allow"), status.Count(cache.Denials, "denial"),
		float64(cache.AllowBytes)/mebibyte, float64(cache.MaxBytes)/mebibyte)
	if w.Observed != nil {
		s.observed(*w.Observed)
		return
	}
	var rows []rates
	for _, lane := range w.Lanes {
		kind := strings.TrimPrefix(strings.TrimSuffix(string(lane.Kind), "Review"), "Subject")
		rows = append(rows, rates{[]string{kind, string(lane.Flow), string(lane.Circuit), fmt.Sprint(lane.Queued)}, lane.Outcomes.Tally()})
	}
	s.table("KIND\tFLOW\tCIRCUIT\tQUEUED", rows, recent.Seconds)
}

func (s *screen) observed(seen status.Observed) {
	s.line("  Of %s observed, had it been enforcing:", status.Count(seen.Reviews, "review"))
	row := func(n uint64, what string) {
		s.line("  %8d %5.1f%%  %s", n, 100*float64(n)/float64(max(seen.Reviews, 1)), what)
	}
	row(seen.CacheHits, "would have come from the cache")
	row(seen.CacheDisagreed, "would have been a wrong cached answer")
	row(seen.OverCap, "found every slot in use, and would have queued")
	row(seen.OverDeadline, "passed the deadline")
	row(seen.WouldFail, fmt.Sprintf("would have failed; the webhook answered %d of them", seen.WouldFailMore))
	fmt.Fprintln(s)
}

func (s *screen) busiest(w status.Webhook) {
	if w.Busiest == nil {
		s.say("  ", askOverSocket)
		return
	}
	var rows []rates
	list := func(what string, busiest []status.Caller) {
		for _, c := range busiest {
			rows = append(rows, rates{[]string{cmp.Or(string(c.By), what) + " " + c.Name}, c.Tally})
		}
	}
	list("family", w.Busiest.Families)
	list("user", w.Busiest.Users)
	list("path", w.Busiest.Paths)
	s.table("BUSIEST at "+printable(w.Name)+", less cache hits", rows, w.Busiest.Seconds)
}

// rates is a row of a table: the cells that name some reviews, and how those ended.
type rates struct {
	cells []string
	status.Tally
}

// table takes the headings of those cells, parted by tabs.
func (s *screen) table(headings string, rows []rates, seconds float64) {
	s.line("  Reviews a second, over the last %.0fs:", max(seconds, 1))
	table := tabwriter.NewWriter(s, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "  %s\tPASSED\tCACHED\tDENIED\tSTALE\tFAILED\tSHED\n", headings)
	for _, r := range rows {
		for i, cell := range r.cells {
			r.cells[i] = printable(cell)
		}
		for _, n := range []uint64{r.Passed, r.Cached, r.Denied + r.Refused, r.Stale, r.Failed, r.Shed} {
			r.cells = append(r.cells, perSecond(n, seconds))
		}
		fmt.Fprintf(table, "  %s\n", strings.Join(r.cells, "\t"))
	}
	_ = table.Flush() // a screen cannot fail
	fmt.Fprintln(s)
}

// perSecond never rounds something down to nothing.
func perSecond(n uint64, seconds float64) string {
	switch rate := float64(n) / max(seconds, 1); {
	case n == 0 || rate >= 10:
		return fmt.Sprintf("%.0f", rate)
	case rate < 0.1:
		return "<0.1"
	default:
		return fmt.Sprintf("%.1f", rate)
	}
}

func (s *screen) peers(group *status.Peers) {
	s.line("%s of %s, keys %s", status.Count(len(group.Peers), "peer"), group.Address, group.KeyFingerprints)
	for _, peer := range group.Peers {
		text := strings.ReplaceAll(string(peer.State), "_", " ")
		if peer.CatchingUp {
			text += ", catching up"
		}
		if !peer.LastHeard.IsZero() {
			text += fmt.Sprintf(", heard %s ago", distance(peer.LastHeard))
		}
		if peer.ConfigFingerprint != "" {
			text += fmt.Sprintf(", config %s, keys %s", peer.ConfigFingerprint, peer.KeyFingerprints)
		}
		s.say("  "+printable(peer.Address)+"  ", "%s", text)
	}
	fmt.Fprintln(s)
}
