package metrics

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// published are the upper bounds that a scrape shows, in seconds. Queries name them.
var published = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2, 3, 5, 10, 15, 60}

// bucketCount takes the bounds from 0.1 ms to over ten minutes.
const bucketCount = 200

// bounds adds to those a series in which each is 9% above the last, so that a
// quantile is right to within a tenth.
var bounds = slices.Sorted(slices.Values(append(prometheus.ExponentialBuckets(0.0001, 1.09, bucketCount-len(published)), published...)))

// Histogram counts durations. It is a plain value, so that the status page can
// subtract an earlier copy to see the last minute.
type Histogram struct {
	Count   uint64
	sum     float64
	buckets [bucketCount]uint64
}

// Observe counts one duration.
func (h *Histogram) Observe(d time.Duration) {
	i, _ := slices.BinarySearch(bounds, d.Seconds())
	h.buckets[min(i, bucketCount-1)]++
	h.Count++
	h.sum += d.Seconds()
}

// AddSince adds what now has seen since it was then.
func (h *Histogram) AddSince(now, then *Histogram) {
	for i := range h.buckets {
		h.buckets[i] += now.buckets[i] - then.buckets[i]
	}
	h.Count += now.Count - then.Count
	h.sum += now.sum - then.sum
}

// Mean is in seconds.
func (h *Histogram) Mean() float64 { return h.sum / float64(max(h.Count, 1)) }

// Quantile is in seconds, and zero if nothing was counted.
func (h *Histogram) Quantile(q float64) float64 {
	var atMost uint64
	for i, n := range h.buckets {
		atMost += n
		if n > 0 && float64(atMost) >= q*float64(h.Count) {
			return (bounds[max(i-1, 0)] + bounds[i]) / 2
		}
	}
	return 0
}

// SetHistogram publishes one histogram.
func (f Family) SetHistogram(h *Histogram, labels ...string) {
	buckets, atMost := map[float64]uint64{}, uint64(0)
	for i, n := range h.buckets {
		atMost += n
		if slices.Contains(published, bounds[i]) {
			buckets[bounds[i]] = atMost
		}
	}
	f.out <- prometheus.MustNewConstHistogram(f.desc, h.Count, h.sum, buckets, labels...)
}
