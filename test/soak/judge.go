package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/stats"
)

// judgeGrowth compares the last third of the rounds with the middle third. The
// first is the warm-up, in which caches fill.
func judgeGrowth(out io.Writer, samples []sample) (err error) {
	third := len(samples) / 3
	middle, last := samples[third:2*third], samples[len(samples)-third:]
	fmt.Fprintf(out, "%-20s %10s %10s %10s\n", "median at rest", "middle", "end", "may gain")
	for i, g := range gauges() {
		before, after := median(middle, i), median(last, i)
		fmt.Fprintf(out, "%-20s %10.4g %10.4g %10.4g\n", g.name, before, after, g.allowance)
		if after > before+g.allowance {
			err = errors.Join(err, fmt.Errorf("%s grew from %.4g to %.4g", g.name, before, after))
		}
	}
	return err
}

func median(samples []sample, gauge int) float64 {
	var values []float64
	for _, s := range samples {
		values = append(values, s.values[gauge])
	}
	return stats.Median(values)
}

// feat is something that a run must have done, and that no metric counts.
type feat string

const (
	purges            feat = "purges"
	retries           feat = "proven retries"
	peerAllows        feat = "proven peer allows"
	peerRestarts      feat = "peer restarts"
	auditRotations    feat = "audit rotations"
	leastReplicaCalls feat = "calls, least replica"
)

// judgeCoverage fails a run that missed part of what it claims to exercise.
func judgeCoverage(out io.Writer, metrics harness.Metrics, done map[feat]int) (err error) {
	row := func(name string, count float64) {
		fmt.Fprintf(out, "%-20s %10.0f\n", name, count)
		if count == 0 {
			err = errors.Join(err, fmt.Errorf("the run had no %s", name))
		}
	}
	fmt.Fprintf(out, "%-20s %10s\n", "exercised", "times")
	for _, outcome := range []string{
		"allowed", "denied", "no_opinion", "forwarded", "cached_allow", "cached_denial", "stale_allow", "refused",
		"deadline", "circuit_open", "upstream_error", "queue_timeout", "caller_left", "bad_request",
	} {
		row(outcome, metrics.Sum("breakwater_reviews_total", "outcome="+outcome))
	}
	row("reloads", metrics.Sum("breakwater_reloads_total", "result=success"))
	row("failed reloads", metrics.Sum("breakwater_reloads_total", "result=failure"))
	row("state saves", metrics.Sum("breakwater_state_saves_total", "result=success"))
	row("observed reviews", metrics.Sum("breakwater_observed_total", "event=review"))
	for _, f := range []feat{purges, retries, peerAllows, peerRestarts, auditRotations, leastReplicaCalls} {
		row(string(f), float64(done[f]))
	}
	return err
}
