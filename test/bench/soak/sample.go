package soak

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/breakwater/breakwater/test/internal/harness"
)

// gauge is something that must not grow from round to round.
type gauge struct {
	name   string
	metric string
	unit   float64
	// allowance is the growth that is put down to noise.
	allowance float64
}

// The heap is read as the collector's next target, which is twice what it last
// found alive and, unlike the heap in use, does not rise and fall between collections.
func gauges() [4]gauge {
	return [...]gauge{
		{"goroutines", "go_goroutines", 1, 4},
		{"descriptors", "process_open_fds", 1, 3},
		{"heap MiB", "go_memstats_next_gc_bytes", 1 << 20, 4},
		{"resident MiB", "process_resident_memory_bytes", 1 << 20, 10},
	}
}

// sample is the process at rest after a round.
type sample struct {
	reviews float64
	// values follows the order of gauges.
	values [4]float64
}

// measureAtRest waits until nothing is held, then takes the least of a few
// readings, so that a health check that happens to be under way does not count.
func (r *rig) measureAtRest() (s sample, err error) {
	if !harness.Poll(harness.Patience, func() bool {
		err = r.checkNothingHeld()
		return err == nil
	}) {
		return s, err
	}
	// How many idle connections there are depends on the last faults, and those of
	// a pool that was left behind wait for their idle time-out. Hanging up ends
	// them. One whose reply was never closed keeps its descriptor, and still shows.
	if err := r.dropConnections(0); err != nil {
		return s, err
	}
	for range 5 {
		time.Sleep(50 * time.Millisecond)
		metrics, err := r.proxy.ReadMetrics()
		if err != nil {
			return s, err
		}
		s.reviews = metrics.Sum("breakwater_reviews_total")
		for i, g := range gauges() {
			value := metrics.Sum(g.metric) / g.unit
			if value == 0 {
				return s, fmt.Errorf("the process does not report %s", g.metric)
			}
			s.values[i] = min(cmp.Or(s.values[i], value), value)
		}
	}
	return s, nil
}

func (r *rig) checkNothingHeld() error {
	metrics, err := r.proxy.ReadMetrics()
	for _, name := range []string{"slots_in_use", "queue_length", "held_requests", "held_bytes"} {
		if value := metrics.Sum("breakwater_" + name); value != 0 {
			err = errors.Join(err, fmt.Errorf("with no load, breakwater_%s stays at %v", name, value))
		}
	}
	return err
}

func printHeading(out io.Writer) {
	fmt.Fprintf(out, "%5s %9s", "round", "reviews")
	for _, g := range gauges() {
		fmt.Fprintf(out, " %13s", g.name)
	}
	fmt.Fprintln(out)
}

func printSample(out io.Writer, round int, s sample) {
	fmt.Fprintf(out, "%5d %9.0f", round, s.reviews)
	for _, value := range s.values {
		fmt.Fprintf(out, " %13.4g", value)
	}
	fmt.Fprintln(out)
}
