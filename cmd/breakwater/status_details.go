package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/breakwater/breakwater/proxy/status"
)

// renderDetails writes the evidence behind a diagnosis.
func renderDetails(out io.Writer, w status.Webhook, now time.Time) {
	line := func(label, format string, args ...any) {
		writeWrapped(out, fmt.Sprintf("  %-12s ", printable(label)), fmt.Sprintf(format, args...))
	}
	fmt.Fprintf(out, "\n%s\n", printable(fmt.Sprintf("%s (%s): %s -> %s", w.Name, w.Mode, w.Path, w.Upstream)))
	for _, c := range w.Conditions {
		line(string(c.Status), "%s, for %s: %s", c.Type, age(now, c.Since), c.Message)
	}
	slots, recent, cache := w.Slots, w.Recent, w.Cache
	line("Slots", "%d in use, peak %d; limit %d, up to %d; %d overtaken, %d with no caller left",
		slots.InUse, slots.Peak, cmp.Or(slots.WorkingLimit, slots.Limit), max(slots.GrowTo, slots.Limit), slots.Stalled, slots.Abandoned)
	for _, r := range w.Replicas {
		line("Replica", "%s %s %s: %d in use, %d of %d failed", r.Address, r.State, r.Reason, r.InUse, r.Failures, r.Calls)
	}
	line("Calls", "%s/s, latency p50 %s, p99 %s; %d late, %d failed, %d retried", perSecond(recent.Calls, recent.Seconds),
		status.Roughly(recent.LatencyP50Seconds), status.Roughly(recent.LatencyP99Seconds), recent.LateCalls, recent.FailedCalls, recent.Retries)
	const mebibyte = 1 << 20
	line("Cache", "%s, %s; allows take %.1f of %.0f MiB", count(cache.Allows, "allow"), count(cache.Denials, "denial"),
		float64(cache.AllowBytes)/mebibyte, float64(cache.MaxBytes)/mebibyte)
	if w.Observed != nil {
		renderObserved(out, *w.Observed)
	} else {
		renderLanes(out, w)
	}
}

func renderObserved(out io.Writer, seen status.Observed) {
	fmt.Fprintf(out, "  Of %s observed, had it been enforcing:\n", count(seen.Reviews, "review"))
	row := func(n uint64, what string) {
		fmt.Fprintf(out, "  %8d %5.1f%%  %s\n", n, 100*float64(n)/float64(max(seen.Reviews, 1)), what)
	}
	row(seen.CacheHits, "would have come from the cache")
	row(seen.CacheDisagreed, "would have been a wrong cached answer")
	row(seen.OverCap, "found every slot in use, and would have queued")
	row(seen.OverDeadline, "passed the deadline")
	row(seen.WouldFail, fmt.Sprintf("would have failed; the webhook answered %d of them", seen.WouldFailMore))
}

// renderPeers writes nothing if peers are off.
func renderPeers(out io.Writer, s *status.Peers, now time.Time) {
	if s == nil {
		return
	}
	fmt.Fprintf(out, "\n%s of %s, keys %s\n", count(len(s.Peers), "peer"), printable(s.Address), printable(fmt.Sprint(s.KeyFingerprints)))
	for _, peer := range s.Peers {
		text := strings.ReplaceAll(string(peer.State), "_", " ")
		if peer.CatchingUp {
			text += ", catching up"
		}
		if !peer.LastHeard.IsZero() {
			text += fmt.Sprintf(", heard %s ago", age(now, peer.LastHeard))
		}
		if peer.ConfigFingerprint != "" {
			text += fmt.Sprintf(", config %s, keys %s", peer.ConfigFingerprint, peer.KeyFingerprints)
		}
		writeWrapped(out, "  "+printable(peer.Address)+"  ", text)
	}
}
