package proxy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// TestModelRepeatsASeed shows that a failing seed can be run again to the same end.
//
// No seed fixes Go's scheduler. Where two of the proxy's goroutines race within one
// instant, a seed has two histories, so a run that differs is followed by a few more.
// Jitter that is not seeded moves events by nanoseconds, and no two runs ever agree.
func TestModelRepeatsASeed(t *testing.T) {
	t.Parallel()
	const mostRuns = 6
	for seed := range *modelSeeds / 3 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			var traces [][]string
			for range mostRuns {
				trace := runModel(t, seed, sabotage{}).events()
				if slices.ContainsFunc(traces, func(other []string) bool { return slices.Equal(trace, other) }) {
					t.Logf("%d events, repeated in run %d", len(trace), len(traces)+1)
					return
				}
				traces = append(traces, trace)
			}
			t.Errorf("no two of %d runs agree. The first two part here:\n%s", mostRuns, parting(traces[0], traces[1]))
		})
	}
}

// events is the trace, with those of one nanosecond in a fixed order.
func (h history) events() []string { return slices.Sorted(slices.Values(h.trace)) }

func parting(a, b []string) string {
	at := 0
	for at < min(len(a), len(b)) && a[at] == b[at] {
		at++
	}
	excerpt := func(trace []string) string { return strings.Join(trace[max(0, at-8):min(len(trace), at+4)], "\n") }
	return excerpt(a) + "\n\nand\n" + excerpt(b)
}
