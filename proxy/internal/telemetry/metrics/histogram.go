package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// published are the upper bounds that a scrape shows, in seconds. Queries name them.
func published() []float64 {
	return []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2, 3, 5, 10, 15, 60}
}

// bucketCount takes the bounds from 0.1 ms to over ten minutes.
const bucketCount = 200

// bounds adds to those a series in which each is 9% above the last, so that a
// quantile is right to within a tenth.
func bounds() []float64 {
	all := append(published(), prometheus.ExponentialBuckets(0.0001, 1.09, bucketCount-len(published()))...)
	slices.Sort(all)
	return all
}

// NewHistogram returns a histogram of seconds. It is never registered: Read gives
// its values to the scrape and to the status page alike.
func NewHistogram() prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{Name: "seconds", Buckets: bounds()})
}

// Reading is a histogram at one moment. The status page subtracts an earlier one
// to see the last minute.
type Reading struct {
	Count uint64
	sum   float64
	// atMost counts the observations up to each bound.
	atMost [bucketCount]uint64
}

// Read takes a reading of a histogram that NewHistogram made.
func Read(h prometheus.Histogram) Reading {
	var out dto.Metric
	_ = h.Write(&out) // a histogram's never fails
	r := Reading{Count: out.GetHistogram().GetSampleCount(), sum: out.GetHistogram().GetSampleSum()}
	for i, bucket := range out.GetHistogram().GetBucket() {
		r.atMost[i] = bucket.GetCumulativeCount()
	}
	return r
}

// Mean is in seconds.
func (r Reading) Mean() float64 { return r.sum / float64(max(r.Count, 1)) }

// AddSince adds what now has seen since it was then.
func (r *Reading) AddSince(now, then Reading) {
	for i := range r.atMost {
		r.atMost[i] += now.atMost[i] - then.atMost[i]
	}
	r.Count += now.Count - then.Count
	r.sum += now.sum - then.sum
}

// Quantile estimates in seconds, taking values as spread evenly in each bucket.
func (r Reading) Quantile(q float64) float64 {
	rank, lower, below := q*float64(r.Count), 0.0, 0.0
	if rank == 0 {
		return 0
	}
	for i, upper := range bounds() {
		atMost := float64(r.atMost[i])
		if rank <= atMost {
			return lower + (upper-lower)*(rank-below)/(atMost-below)
		}
		lower, below = upper, atMost
	}
	return lower
}
