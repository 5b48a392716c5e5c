package worlds

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/breakwater/breakwater/test/internal/stats"
)

// Measure is a figure of a result. It is NaN if there is none, which misses any target.
type Measure struct {
	Name string
	Of   func(Result) float64
}

// Target bounds a measure.
type Target struct {
	Measure
	Low, High float64
	// OverNoProxy adds no proxy's figure to High.
	OverNoProxy bool
}

func (m Measure) between(low, high float64) Target { return Target{Measure: m, Low: low, High: high} }
func (m Measure) is(value float64) Target          { return m.between(value, value) }
func (m Measure) atMost(high float64) Target       { return m.between(0, high) }
func (m Measure) atLeast(low float64) Target       { return m.between(low, math.Inf(1)) }

// level is at most no proxy's figure, and a margin.
func (m Measure) level(margin float64) Target {
	return Target{Measure: m, High: margin, OverNoProxy: true}
}

// Judge holds a result to the target.
func (t Target) Judge(ours, none Result) (report string, met bool) {
	got, high := t.Of(ours), t.High
	if t.OverNoProxy {
		high += t.Of(none)
	}
	return fmt.Sprintf("%s: %.4g, want %.4g to %.4g", t.Name, got, t.Low, high), got >= t.Low && got <= high
}

// measure looks at the group's clients who arrived from Start on, and not after an outage.
func (g Group) measure(name string, of func([]Try) float64) Measure {
	return Measure{fmt.Sprintf("%s, %s", g, name), func(r Result) float64 {
		tries := slices.DeleteFunc(slices.Clone(r.Tries), func(t Try) bool {
			return t.Group != g || t.Arrived < r.World.Start || r.World.Outage && t.Arrived >= r.World.End
		})
		if len(tries) == 0 {
			return math.NaN()
		}
		return of(tries)
	}}
}

func (g Group) percent(name string, among, counts func(Try) bool) Measure {
	return g.measure(name+" (%)", func(tries []Try) float64 {
		all, counted := 0, 0
		for _, t := range tries {
			if among(t) {
				all++
				if counts(t) {
					counted++
				}
			}
		}
		return percent(counted, all)
	})
}

func (t Try) failed() bool { return !t.Served() }

// Failing is the percentage of the group that is not served on the first try.
func (g Group) Failing() Measure {
	return g.percent("failed", func(t Try) bool { return t.First }, Try.failed)
}

// NeverIn is the percentage that is not served on any try.
func (g Group) NeverIn() Measure {
	return g.percent("failed on every try", func(t Try) bool { return t.Last }, Try.failed)
}

func (g Group) decided(d Decision) Measure {
	return g.percent(d.String(), func(Try) bool { return true }, func(t Try) bool { return t.Decision == d })
}

// Wait is a percentile over all the group's tries, failed ones included.
func (g Group) Wait(percentile float64) Measure {
	return g.measure(fmt.Sprintf("p%g wait (s)", percentile), func(tries []Try) float64 {
		waits := make([]float64, len(tries))
		for i, t := range tries {
			waits[i] = t.Took.Seconds()
		}
		return stats.Percentile(waits, percentile)
	})
}

func (g Group) doneAfter() Measure {
	return g.measure("first try to last answer (s)", func(tries []Try) float64 {
		var last time.Duration
		for _, t := range tries {
			last = max(last, t.At+t.Took)
		}
		return (last - tries[0].At).Seconds()
	})
}

func (g Group) failingAfter(moment time.Duration) Measure {
	return g.measure("new tries fail after the fault for (s)", func(tries []Try) float64 {
		last := moment
		for _, t := range tries {
			if t.failed() {
				last = max(last, t.At)
			}
		}
		return (last - moment).Seconds()
	})
}

// PeakInOutage leaves out the burst of reviews that the recovery lets through.
func PeakInOutage() Measure {
	return Measure{"peak calls in the outage", func(r Result) float64 { return float64(r.TroublePeak) }}
}

// PeakCalls is the most calls at one replica at once.
func PeakCalls() Measure {
	return Measure{"peak calls at a replica", func(r Result) float64 { return float64(r.ReplicaPeak) }}
}

// Recovery counts a user who came during the outage, and is let in after it.
func Recovery() Measure {
	return Measure{"logins are back after (s)", func(r Result) float64 {
		first := math.Inf(1)
		for _, t := range r.Tries {
			if done := t.At + t.Took; t.Group == Users && t.Served() && done >= r.World.End {
				first = min(first, (done - r.World.End).Seconds())
			}
		}
		return first
	}}
}

func callsEach() Measure {
	return Measure{"calls for each review", func(r Result) float64 {
		calls := slices.DeleteFunc(slices.Clone(r.Calls), func(c Call) bool { return c.At < r.World.Start })
		tries := slices.DeleteFunc(slices.Clone(r.Tries), func(t Try) bool { return t.At < r.World.Start })
		return float64(len(calls)) / float64(len(tries))
	}}
}

func leastShare() Measure {
	return Measure{"calls at the least used replica (%)", func(r Result) float64 {
		calls := make([]int, len(r.World.Replicas))
		for _, c := range r.Calls {
			calls[c.Replica-1]++
		}
		return percent(slices.Min(calls), len(r.Calls))
	}}
}

func usedAgain(replica int) Measure {
	return Measure{"the recovered replica is used after (s)", func(r Result) float64 {
		i := slices.IndexFunc(r.Calls, func(c Call) bool { return c.Replica == replica && c.At >= r.World.End })
		if i < 0 {
			return math.NaN()
		}
		return (r.Calls[i].At - r.World.End).Seconds()
	}}
}
