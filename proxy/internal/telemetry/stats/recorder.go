// Package stats counts what happens at one webhook, for metrics, status and logs alike.
//
// Everything is counted into the newest Span. Every few seconds Mark begins another, and
// drops those that are over a minute old. "The last minute" is the sum of the rest.
package stats

import (
	"hash/maphash"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/family"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// window is how far back the status page looks.
const window = time.Minute

// Recorder is safe for concurrent use, and takes fixed space.
type Recorder struct {
	Families *family.Tracker
	seed     maphash.Seed
	totals   totals

	mu sync.Mutex
	// spans are oldest first, and end with now. earlier has every review before now.
	spans   []*Span
	now     *Span
	earlier Reviews
	calm    Calm
	callers
	// observed counts from the start, and forecast from the last change of settings.
	settings           config.Webhook
	observed, forecast status.Observed
	configured         time.Time
	// lastRescue is when a stale allow last stood in for a failure.
	lastRescue time.Time
}

// NewRecorder returns a recorder whose first span begins now.
func NewRecorder() *Recorder {
	now := newSpan(time.Now(), breaker.Snapshot{})
	return &Recorder{
		Families: family.NewTracker(), seed: maphash.MakeSeed(), totals: newTotals(),
		spans: []*Span{now}, now: now, earlier: Reviews{}, callers: newCallers(),
	}
}

// Configure starts observe mode's forecast afresh if the settings have changed.
func (r *Recorder) Configure(settings config.Webhook) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !reflect.DeepEqual(settings, r.settings) {
		r.settings, r.forecast, r.configured = settings, status.Observed{}, time.Now()
	}
}

// Request counts a request that has been answered.
func (r *Recorder) Request(e *event.Request) {
	if !e.Outcome.Cached() {
		r.noteCaller(e)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now.Reviews[Labels{e.Review.Kind, e.Flow, e.Outcome, e.Cause}]++
	if e.Outcome == event.StaleAllow && e.Cause != event.Refreshing {
		r.lastRescue = time.Now()
	}
}

// QueueWait counts the wait of a call that got a slot, and whether it repeats another for the same review.
func (r *Recorder) QueueWait(kind review.Kind, flow breaker.Flow, d time.Duration, repeats bool) {
	r.totals.waits.WithLabelValues(flow.String()).Observe(d.Seconds())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now.Waits.Observe(d)
	if repeats {
		r.now.Retried++
		r.totals.retries.WithLabelValues(kind.String()).Inc()
	}
}

// CallEnded counts a call that has told us of the webhook's health. failure may be nil.
func (r *Recorder) CallEnded(kind review.Kind, took time.Duration, failure *upstream.Error) {
	r.totals.took.WithLabelValues(kind.String()).Observe(took.Seconds())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now.Took.Observe(took)
	if failure == nil {
		r.totals.calls.WithLabelValues(kind.String(), "answered").Inc()
		return
	}
	r.totals.calls.WithLabelValues(kind.String(), "failed").Inc()
	r.now.Failed++
	if failure.Status == http.StatusTooManyRequests {
		r.now.Throttled++
	}
}

// CallLate counts a call as it becomes late.
func (r *Recorder) CallLate(kind review.Kind) {
	r.totals.late.WithLabelValues(kind.String()).Inc()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now.Late++
}

// Observe adds to the counts of observe mode.
func (r *Recorder) Observe(more status.Observed) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.observed.Add(more)
	r.forecast.Add(more)
}

// Mark ends the newest span. It returns that, and the last minute's reviews.
func (r *Recorder) Mark(gate breaker.Snapshot) (ended *Span, recent Reviews) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ended, r.now = r.now, newSpan(time.Now(), gate)
	r.earlier.add(ended.Reviews)
	r.calm.learn(ended, gate)
	r.spans = slices.DeleteFunc(append(r.spans, r.now), func(s *Span) bool { return r.now.Began.Sub(s.Began) > window })
	return ended, sum(r.spans).Reviews
}

// Calm is how things go while no review waits or fails. It stands still in trouble,
// so the diagnosis can ask which has changed: the load or the webhook.
type Calm struct {
	// Rate is a second's reviews that miss the cache, and Seconds the mean time of a call.
	Rate, Seconds float64
	samples       float64
}

// calmMemory is how many spans Calm follows: about five minutes of them.
const calmMemory = 60

func (c *Calm) learn(s *Span, gate breaker.Snapshot) {
	outcomes, _ := s.Reviews.Ends()
	ended := outcomes.Tally()
	queued := slices.ContainsFunc(gate.Lanes, func(l breaker.LaneSnapshot) bool { return l.Queued > 0 })
	if queued || s.Took.Count == 0 || 20*ended.Unanswered() > ended.Total() {
		return
	}
	c.samples = min(c.samples+1, calmMemory)
	c.Rate += (float64(ended.Total()-ended.Cached)/time.Since(s.Began).Seconds() - c.Rate) / c.samples
	c.Seconds += (s.Took.Mean() - c.Seconds) / c.samples
}
