package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/health"
)

// maxReloadLines keeps a config with many mistakes from pushing the verdict off the screen.
const maxReloadLines = 3

// renderStatus puts what needs doing first, and the evidence under it.
func renderStatus(report status.Page, how view, now time.Time) string {
	var b strings.Builder
	for _, w := range report.Webhooks {
		renderVerdict(&b, w, now)
	}
	if report.Draining {
		fmt.Fprintln(&b, "DRAINING: this process is shutting down.")
	}
	if h := report.Handshakes; h.Failed > 0 && !slices.ContainsFunc(report.Webhooks, func(w status.Webhook) bool { return w.Diagnosis.Trouble == "handshakes" }) {
		writeWrapped(&b, "TLS: ", fmt.Sprintf("%s failed in the last minute. The latest: %s", count(h.Failed, "handshake"), h.LastCause))
	}
	if a := report.Audit; a != nil && (a.Lost > 0 || a.Error != "") {
		writeWrapped(&b, "AUDIT: ", fmt.Sprintf("%s lost since startup. %s", count(a.Lost, "line"), a.Error))
	}
	if report.Peers != nil && len(report.Peers.Problems()) > 0 {
		fmt.Fprintln(&b, "PEERS: allows and purges may not reach every node. See below.")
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
		renderBusiest(&b, w, how.busiest)
	}
	renderPeers(&b, report.Peers, now)
	fmt.Fprintf(&b, "\nbreakwater %s, up %s\n", printable(report.Version), age(now, report.Started))
	return b.String()
}

func renderVerdict(out io.Writer, w status.Webhook, now time.Time) {
	v := w.Diagnosis
	if v.Trouble == "" {
		v.Headline, v.Detail = "no verdict", "The running process is older than this command. Its own binary has the verdict."
	}
	fmt.Fprintf(out, "%s: %s\n", printable(w.Name), printable(v.Headline))
	writeWrapped(out, "  ", v.Detail)
	if end := w.Cache.StaleRunsOut; end.After(now) {
		fmt.Fprintf(out, "  Stale answers keep known users in. They start to run out in %s (%s).\n", age(end, now), end.Local().Format(time.TimeOnly))
	} else if !end.IsZero() {
		fmt.Fprintf(out, "  Stale answers STARTED TO RUN OUT %s ago: known users are being locked out.\n", age(now, end))
	}
	// In a flood, a ready-made rule is the next step.
	if offered := renderRules(out, w.Busiest); v.Next != "" && (!offered || v.Trouble != "flood") {
		writeWrapped(out, "  Next: ", v.Next)
	}
	if v.Enforcing != nil {
		writeWrapped(out, "  ", v.Enforcing.Detail)
	}
}

// renderConditions gives one line to all that hold, and its own to each that does not.
func renderConditions(out io.Writer, conditions []health.Condition, now time.Time) {
	var passing []string
	for _, c := range conditions {
		if c.Status == health.True {
			passing = append(passing, string(c.Type))
		}
	}
	if len(passing) > 0 {
		writeWrapped(out, "  True         ", strings.Join(passing, ", "))
	}
	for _, c := range conditions {
		if c.Status != health.True {
			writeWrapped(out, fmt.Sprintf("  %-12s ", printable(string(c.Status))), fmt.Sprintf("%s, for %s (%s): %s", c.Type, age(now, c.Since), c.Reason, c.Message))
		}
	}
}

func renderLoad(out io.Writer, w status.Webhook) {
	recent := w.Recent
	renderSlots(out, w)
	fmt.Fprintf(out, "  Calls        %s/s", perSecond(recent.Calls, recent.Seconds))
	if recent.Calls > 0 {
		fmt.Fprintf(out, ", latency p50 %s, p99 %s", latency(recent.LatencyP50Seconds), latency(recent.LatencyP99Seconds))
	}
	fmt.Fprintf(out, "; %d late, %d failed, %d retried\n", recent.LateCalls, recent.FailedCalls, recent.Retries)
	if w.Observed == nil || w.Cache.EvictedEarly > 0 {
		renderCache(out, w.Cache)
	}
}

func renderSlots(out io.Writer, w status.Webhook) {
	slots := w.Slots
	// Not "9 of 8": stalled calls, and those of observe mode, may pass the working limit.
	text := fmt.Sprintf("%d in use", slots.InUse)
	if slots.Stalled+slots.Abandoned > 0 {
		text += fmt.Sprintf(" (%d stalled, %d abandoned)", slots.Stalled, slots.Abandoned)
	}
	text += fmt.Sprintf(", peak %d; limit %d", slots.Peak, cmp.Or(slots.WorkingLimit, slots.Limit))
	if slots.GrowTo > slots.Limit {
		text += fmt.Sprintf(", up to %d", slots.GrowTo)
	}
	if slots.Demoted > 0 {
		text += fmt.Sprintf("; %s demoted", count(slots.Demoted, "caller"))
	}
	writeWrapped(out, "  Slots        ", text)
	for _, r := range w.Replicas {
		state := string(r.State)
		if !r.State.Is(breaker.InService) {
			state = fmt.Sprintf("%s (%s)", strings.ToUpper(state), r.Reason)
		}
		writeWrapped(out, "  Replica      ", fmt.Sprintf("%s %s: %d in use, %d of %d failed", r.Address, state, r.InUse, r.Failures, r.Calls))
	}
}

func renderCache(out io.Writer, c status.Cache) {
	const mebibyte = 1 << 20
	text := fmt.Sprintf("%s, %s; allows take %.1f of %.0f MiB", count(c.Allows, "allow"), count(c.Denials, "denial"),
		float64(c.AllowBytes)/mebibyte, float64(c.MaxBytes)/mebibyte)
	if c.EvictedEarly > 0 {
		setting := "maxAllows"
		if c.AllowBytes > c.MaxBytes/4*3 {
			setting = "maxBytes"
		}
		text += fmt.Sprintf("; %d were PUSHED OUT EARLY, so raise cache.%s", c.EvictedEarly, setting)
	}
	writeWrapped(out, "  Cache        ", text)
}

func renderObserved(out io.Writer, w status.Webhook) {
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
	row(seen.OverCap, "found every slot in use", "they would queue")
	row(seen.OverDeadline, "passed the deadline", "they would be stale or fail")
	row(seen.WouldFail, "would have failed", fmt.Sprintf("the webhook answered %d of them", seen.WouldFailMore))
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
