package metrics

import (
	"slices"
	"time"
)

const bucketCount = 16

// bounds are the buckets' upper bounds, in seconds.
func bounds() [bucketCount]float64 {
	return [...]float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2, 3, 5, 10, 15, 60}
}

// Histogram is a plain value, so that the status page can subtract an earlier
// copy to see the last minute. Prometheus's own cannot be read back that way.
type Histogram struct {
	counts [bucketCount + 1]uint64
	sum    float64
}

// Observe adds one duration.
func (h *Histogram) Observe(d time.Duration) {
	upper := bounds()
	i, _ := slices.BinarySearch(upper[:], d.Seconds())
	h.counts[i]++
	h.sum += d.Seconds()
}

// AddSince adds what now has seen since it was then.
func (h *Histogram) AddSince(now, then Histogram) {
	for i := range h.counts {
		h.counts[i] += now.counts[i] - then.counts[i]
	}
	h.sum += now.sum - then.sum
}

// Count is the number of observations.
func (h *Histogram) Count() (n uint64) {
	for _, count := range h.counts {
		n += count
	}
	return n
}

// Quantile estimates in seconds, taking values as spread evenly in each bucket.
func (h *Histogram) Quantile(q float64) float64 {
	rank, lower := q*float64(h.Count()), 0.0
	if rank == 0 {
		return 0
	}
	for i, upper := range bounds() {
		count := float64(h.counts[i])
		if rank <= count {
			return lower + (upper-lower)*rank/count
		}
		rank, lower = rank-count, upper
	}
	return lower
}
