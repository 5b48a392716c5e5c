package proxy

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// measure is a figure from a load that has been played. It is NaN if the load
// yielded none, which misses any target.
type measure struct {
	name  string
	value func(*cluster) float64
}

type target struct {
	measure
	low, high float64
}

func (m measure) between(low, high float64) target { return target{m, low, high} }
func (m measure) is(value float64) target          { return m.between(value, value) }
func (m measure) atMost(high float64) target       { return m.between(0, high) }
func (m measure) under(high float64) target        { return m.between(0, math.Nextafter(high, 0)) }
func (m measure) atLeast(low float64) target       { return m.between(low, math.Inf(1)) }

func (t target) judge(c *cluster) (report string, met bool) {
	got := t.value(c)
	return fmt.Sprintf("%s: %.5g, want %.5g to %.5g", t.name, got, t.low, t.high), got >= t.low && got <= t.high
}

func (g group) measure(name string, of func([]try) float64) measure {
	return measure{fmt.Sprintf("%s, %s", g, name), func(c *cluster) float64 {
		if len(c.tries[g]) == 0 {
			return math.NaN()
		}
		return of(c.tries[g])
	}}
}

func (g group) percent(name string, among, counts func(try) bool) measure {
	return g.measure("% "+name, func(tries []try) float64 {
		var all, counted float64
		for _, t := range tries {
			if among(t) {
				if all++; counts(t) {
					counted++
				}
			}
		}
		return 100 * counted / all
	})
}

func (t try) failed() bool { return t.decision != granted }

func (g group) failing() measure {
	return g.percent("that fail on the first try", func(t try) bool { return !t.retry }, try.failed)
}

func (g group) neverIn() measure {
	return g.percent("that fail on every try", func(t try) bool { return t.last }, try.failed)
}

func (g group) decided(d decision) measure {
	return g.percent(string(d), func(try) bool { return true }, func(t try) bool { return t.decision == d })
}

// wait is a percentile over all the tries, failed ones included.
func (g group) wait(percentile int) measure {
	return g.measure(fmt.Sprintf("p%d of the wait in ms", percentile), func(tries []try) float64 {
		waits := make([]time.Duration, len(tries))
		for i, t := range tries {
			waits[i] = t.took
		}
		slices.Sort(waits)
		return waits[(len(waits)*percentile+99)/100-1].Seconds() * 1000
	})
}

func (g group) doneAfter() measure {
	return g.measure("seconds from the first try to the last answer", func(tries []try) float64 {
		first, last := tries[0].at, time.Duration(0)
		for _, t := range tries {
			first, last = min(first, t.at), max(last, t.at+t.took)
		}
		return (last - first).Seconds()
	})
}

func (g group) failingAfter(moment time.Duration) measure {
	return g.measure(fmt.Sprintf("seconds past %s in which new tries fail", moment), func(tries []try) float64 {
		last := moment
		for _, t := range tries {
			if t.failed() {
				last = max(last, t.at)
			}
		}
		return (last - moment).Seconds()
	})
}

func peakCalls() measure {
	return measure{"most calls at the webhook at once", func(c *cluster) float64 { return float64(c.hook.mostAtOnce()) }}
}

func allCalls() measure {
	return measure{"calls at the webhook", func(c *cluster) float64 { return float64(c.hook.used().calls) }}
}

// figure is one that the load recorded itself.
func figure(name string) measure {
	return measure{name, func(c *cluster) float64 {
		if value, ok := c.figures[name]; ok {
			return value
		}
		return math.NaN()
	}}
}
