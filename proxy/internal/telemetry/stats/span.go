package stats

import (
	"math"
	"slices"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/family"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

// Span is what happened between two marks, or the sum of several such.
type Span struct {
	// Began is its first mark, and Gate the gate at that moment.
	Began   time.Time
	Gate    breaker.Snapshot
	Reviews Reviews
	// Took has each call that ended, and Waits each that got a slot.
	Took, Waits Durations
	// These count calls. Throttled is the part of Failed that got a 429.
	Failed, Throttled, Late, Retried uint64
	// Overturned counts the tokens that were allowed after being denied.
	Overturned uint64

	families     tallies[family.Key]
	users, paths tallies[string]
}

func newSpan(began time.Time, gate breaker.Snapshot) *Span {
	return &Span{Began: began, Gate: gate, Reviews: Reviews{}, families: tallies[family.Key]{}, users: tallies[string]{}, paths: tallies[string]{}}
}

func sum(spans []*Span) *Span {
	all := newSpan(spans[0].Began, spans[0].Gate)
	for _, s := range spans {
		all.Reviews.add(s.Reviews)
		all.Took.add(&s.Took)
		all.Waits.add(&s.Waits)
		all.Failed += s.Failed
		all.Throttled += s.Throttled
		all.Late += s.Late
		all.Retried += s.Retried
		all.Overturned += s.Overturned
		all.families.add(s.families)
		all.users.add(s.users)
		all.paths.add(s.paths)
	}
	return all
}

// Reviews counts the requests that have been answered.
type Reviews map[Labels]uint64

// Labels are what reviews are counted by.
type Labels struct {
	Kind    review.Kind
	Flow    breaker.Flow
	Outcome event.Outcome
	// Cause is the failure that a stale allow stood in for.
	Cause event.Outcome
}

func (r Reviews) add(more Reviews) {
	for labels, n := range more {
		r[labels] += n
	}
}

// Of counts the reviews of one kind in the given flows, or in any if none is given.
func (r Reviews) Of(kind review.Kind, flows ...breaker.Flow) status.Outcomes {
	outcomes := status.Outcomes{}
	for labels, n := range r {
		if labels.Kind == kind && (len(flows) == 0 || slices.Contains(flows, labels.Flow)) {
			outcomes[labels.Outcome] += n
		}
	}
	return outcomes
}

// Ends counts every review by its outcome, and the stale allows among them by their cause.
func (r Reviews) Ends() (outcomes, causes status.Outcomes) {
	outcomes, causes = status.Outcomes{}, status.Outcomes{}
	for labels, n := range r {
		outcomes[labels.Outcome] += n
		causes[labels.Cause] += n
	}
	delete(causes, "")
	return outcomes, causes
}

// maxRows bounds the callers of each sort that a span tells apart. It takes the first
// to come, since a caller with one review in ten is all but sure to be among them.
const maxRows = 64

// tallies counts reviews by caller. The zero key has those that found no room.
type tallies[K comparable] map[K]status.Tally

func (t tallies[K]) roomFor(key K) (row K) {
	if _, present := t[key]; present || len(t) < maxRows {
		return key
	}
	return row
}

func (t tallies[K]) count(key K, more status.Tally) { t[key] = t[key].Plus(more) }

func (t tallies[K]) add(more tallies[K]) {
	for key, tally := range more {
		t.count(key, tally)
	}
}

// Each bucket is 9% above the last, so that a quantile is right to within a tenth,
// from 0.1 ms to over ten minutes. Prometheus's histograms cannot be read by the minute.
const (
	firstBucket = 100e-6
	bucketStep  = 1.09
	bucketCount = 184
)

// Durations is a fine histogram. Its results are in seconds, and zero if it is empty.
type Durations struct {
	Count   uint64
	total   time.Duration
	buckets [bucketCount]uint64
}

// Observe counts one duration.
func (h *Durations) Observe(d time.Duration) {
	steps := math.Log(max(d.Seconds()/firstBucket, 1)) / math.Log(bucketStep)
	h.buckets[min(int(steps), bucketCount-1)]++
	h.Count++
	h.total += d
}

func (h *Durations) add(more *Durations) {
	for i, n := range more.buckets {
		h.buckets[i] += n
	}
	h.Count += more.Count
	h.total += more.total
}

// Mean is exact.
func (h *Durations) Mean() float64 { return h.total.Seconds() / float64(max(h.Count, 1)) }

// Quantile is the middle of its bucket.
func (h *Durations) Quantile(q float64) float64 {
	var atMost uint64
	for i, n := range h.buckets {
		atMost += n
		if n > 0 && float64(atMost) >= q*float64(h.Count) {
			return firstBucket * math.Pow(bucketStep, float64(i)+0.5)
		}
	}
	return 0
}
