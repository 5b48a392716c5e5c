package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/breakwater/breakwater/proxy"
)

// maxReloadLines keeps a config with many mistakes from pushing the verdict off the screen.
const maxReloadLines = 3

// renderStatus puts what needs doing first, and the evidence under it.
func renderStatus(report statusReport, now time.Time) string {
	var b strings.Builder
	for i, w := range report.Webhooks {
		renderVerdict(&b, report.Verdicts[i], w, now)
	}
	if report.Draining {
		fmt.Fprintln(&b, "DRAINING: this process is shutting down.")
	}
	if !report.Reload.OK {
		fmt.Fprintf(&b, "RELOAD FAILED %s ago. The last good config is still serving.\n", age(now, report.Reload.At))
		for i, line := range strings.Split(report.Reload.Error, "\n") {
			if i == maxReloadLines {
				fmt.Fprintln(&b, "  Run breakwater check for the rest.")
				break
			}
			writeWrapped(&b, "  ", line)
		}
	}
	for _, w := range report.Webhooks {
		fmt.Fprintf(&b, "\n%s\n", printable(fmt.Sprintf("%s (%s): %s -> %s", w.Name, w.Mode, w.Path, w.Upstream)))
		renderConditions(&b, w.Conditions, now)
		renderLoad(&b, w)
		if w.Observed != nil {
			renderObserved(&b, w)
		} else {
			renderLanes(&b, w)
		}
	}
	fmt.Fprintf(&b, "\nbreakwater %s, up %s\n", printable(report.Version), age(now, report.Started))
	return b.String()
}

func renderVerdict(out io.Writer, v verdict, w proxy.WebhookStatus, now time.Time) {
	headline := map[trouble]string{
		troubleNone:    "OK",
		troubleIdle:    "OK, but idle",
		troubleWebhook: "THE WEBHOOK is in trouble",
		troubleFlood:   "A FLOOD of bad tokens",
		troubleLimits:  "OUR LIMITS are turning reviews away",
		troubleCallers: "CALLERS are sending bad requests",
		troubleSetup:   "Serving, but NEEDS ATTENTION",
		troubleBug:     "A BUG in Breakwater",
	}
	fmt.Fprintf(out, "%s: %s\n", printable(w.Name), headline[v.Trouble])
	writeWrapped(out, "  ", v.Detail)
	if end := w.Cache.StaleRunsOut; end.After(now) {
		fmt.Fprintf(out, "  Stale answers keep known users in. They start to run out in %s (%s).\n", age(end, now), end.Local().Format(time.TimeOnly))
	} else if !end.IsZero() {
		fmt.Fprintf(out, "  Stale answers STARTED TO RUN OUT %s ago: known users are being locked out.\n", age(now, end))
	}
	if v.Next != "" {
		writeWrapped(out, "  Next: ", v.Next)
	}
}

// renderConditions gives one line to all that hold, and its own to each that does not.
func renderConditions(out io.Writer, conditions []proxy.Condition, now time.Time) {
	var passing []string
	for _, c := range conditions {
		if c.Status == proxy.ConditionTrue {
			passing = append(passing, string(c.Type))
		}
	}
	if len(passing) > 0 {
		writeWrapped(out, "  True         ", strings.Join(passing, ", "))
	}
	for _, c := range conditions {
		if c.Status != proxy.ConditionTrue {
			writeWrapped(out, fmt.Sprintf("  %-12s ", printable(string(c.Status))), fmt.Sprintf("%s, for %s (%s): %s", c.Type, age(now, c.Since), c.Reason, c.Message))
		}
	}
}

func renderLoad(out io.Writer, w proxy.WebhookStatus) {
	recent := w.Recent
	fmt.Fprintf(out, "  Slots        %d of %d in use, %d abandoned by their callers; peak %d\n", w.Slots.InUse, w.Slots.Limit, w.Slots.Abandoned, w.Slots.Peak)
	fmt.Fprintf(out, "  Calls        %s/s", perSecond(recent.Calls, recent.Seconds))
	if recent.Calls > 0 {
		fmt.Fprintf(out, ", latency p50 %s, p99 %s", latency(recent.LatencyP50Seconds), latency(recent.LatencyP99Seconds))
	}
	fmt.Fprintf(out, "; %d late, %d failed\n", recent.LateCalls, recent.FailedCalls)
	if w.Observed == nil {
		fmt.Fprintf(out, "  Cache        %s, %s\n", count(w.Cache.Allows, "allow"), count(w.Cache.Denials, "denial"))
	}
}

func renderLanes(out io.Writer, w proxy.WebhookStatus) {
	table := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	fmt.Fprintf(out, "\n  %-37s reviews/s in %s\n", "", window(w.Recent))
	fmt.Fprintln(table, "  FLOW      \tCIRCUIT  \tSLOTS\tQUEUED\t  PASSED\tCACHED\tDENIED\tSTALE\tFAILED\tSHED")
	for _, lane := range w.Lanes {
		name := string(lane.Flow)
		if lane.Kind != proxy.KindTokenReview {
			name = strings.ToLower(strings.TrimPrefix(strings.TrimSuffix(string(lane.Kind), "Review"), "Subject"))
		}
		t := tallyOf(lane.Outcomes, nil)
		fmt.Fprintf(table, "  %s\t%s\t%d\t%d\t ", printable(name), printable(string(lane.Circuit)), lane.InUse, lane.Queued)
		var rates []string
		for _, n := range []uint64{t.answered, t.cached, t.denied, t.stale, t.failed, t.shed} {
			rates = append(rates, perSecond(n, w.Recent.Seconds))
		}
		fmt.Fprintln(table, " "+strings.Join(rates, "\t"))
	}
	_ = table.Flush() // into memory
}

func renderObserved(out io.Writer, w proxy.WebhookStatus) {
	seen := w.Observed
	fmt.Fprintf(out, "\n  Of %s observed, had it been enforcing:\n", count(seen.Reviews, "review"))
	row := func(n uint64, what, advice string) {
		fmt.Fprintf(out, "  %8d %5.1f%%  %s", n, 100*float64(n)/float64(max(seen.Reviews, 1)), what)
		if n > 0 && advice != "" {
			fmt.Fprint(out, "; ", advice)
		}
		fmt.Fprintln(out)
	}
	row(seen.CacheHits, "would have come from the cache", "")
	row(seen.CacheDisagreed, "would have been a wrong cached answer", "see the TTLs")
	row(seen.OverCap, fmt.Sprintf("found maxConcurrent (%d) in use", w.Slots.Limit), "they would queue")
	row(seen.OverDeadline, "passed the deadline", "they would be stale or fail")
}

func age(now, then time.Time) time.Duration { return max(0, now.Sub(then)).Round(time.Second) }

func latency(seconds float64) time.Duration {
	d := time.Duration(seconds * float64(time.Second))
	if d > time.Second {
		return d.Round(100 * time.Millisecond)
	}
	return max(d.Round(time.Millisecond), time.Millisecond)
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
