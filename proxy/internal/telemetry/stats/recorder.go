// Package stats counts what happens at one webhook, for metrics, status and logs alike.
package stats

import (
	"maps"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/family"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/callers"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/metrics"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/upstream"
)

const (
	// recentWindow is how far back the status page looks.
	recentWindow = time.Minute
	// staleMemory is how long the cache remembers a caller who lives on stale answers.
	staleMemory = 5 * time.Minute
)

// Recorder is safe for concurrent use.
type Recorder struct {
	Families *family.Tracker
	Callers  *callers.Log

	took  [review.KindCount]prometheus.Histogram
	waits [breaker.FlowCount]prometheus.Histogram

	mu  sync.Mutex
	now Counts
	// past holds copies of now, oldest first, back to the start of recentWindow.
	past []Counts
	calm Calm
	// floodedAt is the last mark at which most new tokens hung at a webhook that was answering.
	floodedAt time.Time
	// observed counts from the last change of settings.
	settings      config.Webhook
	observed      status.Observed
	observedSince time.Time
	// These are when a stale allow last stood in for a failure, and for a call that went on.
	lastRescue, lastRefresh time.Time
}

// NewRecorder returns a recorder whose recent window begins now.
func NewRecorder() *Recorder {
	r := &Recorder{now: Counts{Reviews: map[Labels]uint64{}, Stale: map[event.Outcome]uint64{}}}
	r.Families = family.NewTracker()
	r.Callers = callers.New(r.Families)
	for i := range r.took {
		r.took[i] = metrics.NewHistogram()
	}
	for i := range r.waits {
		r.waits[i] = metrics.NewHistogram()
	}
	r.Mark(breaker.Snapshot{})
	return r
}

// Configure starts observe mode's forecast afresh if the settings have changed.
func (r *Recorder) Configure(settings config.Webhook) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !reflect.DeepEqual(settings, r.settings) {
		r.settings, r.observed, r.observedSince = settings, status.Observed{}, time.Now()
	}
}

// Request counts a request that has been answered.
func (r *Recorder) Request(e *event.Request) {
	r.Callers.Request(e)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now.Reviews[Labels{e.Review.Kind, e.Flow, e.Outcome}]++
	if e.Outcome == event.StaleAllow {
		r.now.Stale[e.Cause]++
		if e.Cause == event.Refreshing {
			r.lastRefresh = time.Now()
		} else {
			r.lastRescue = time.Now()
		}
	}
}

// QueueWait counts the wait of a call that got a slot.
func (r *Recorder) QueueWait(flow breaker.Flow, d time.Duration) { r.waits[flow].Observe(d.Seconds()) }

// CallEnded counts a call that has told us of the webhook's health. failure may be nil.
func (r *Recorder) CallEnded(kind review.Kind, took time.Duration, failure *upstream.Error) {
	r.mu.Lock() // so that no reading has more failures than calls
	defer r.mu.Unlock()
	r.took[kind].Observe(took.Seconds())
	if failure == nil {
		return
	}
	r.now.Calls[kind].Failed++
	if failure.Status == http.StatusTooManyRequests {
		r.now.Calls[kind].Throttled++
	}
}

// CallLate counts a call as it passes the deadline.
func (r *Recorder) CallLate(kind review.Kind) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now.Calls[kind].Late++
}

// Retried counts a call that repeats another for the same review.
func (r *Recorder) Retried(kind review.Kind) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now.Calls[kind].Retried++
}

// Observe adds to the counts of observe mode.
func (r *Recorder) Observe(more status.Observed) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now.Observed.Add(more)
	r.observed.Add(more)
}

// Read fills in the recorder's part of a snapshot, after the cache's and the conditions.
func (r *Recorder) Read(s *Snapshot) {
	s.Callers = r.Callers.Evidence()
	r.mu.Lock()
	defer r.mu.Unlock()
	s.Now, s.Then, s.Calm = r.copy(), r.past[0], r.calm
	s.Flooded = flooded(s.Gate) || time.Since(r.floodedAt) < recentWindow
	s.Settings, s.Observed, s.ObservedSince = r.settings, r.observed, r.observedSince
	// The cache cannot tell why it gave a stale allow. One that is being refreshed will
	// not run out, unless the webhook is down, which no caller then waits to hear.
	onlyRefreshes := time.Since(r.lastRefresh) < staleMemory && time.Since(r.lastRescue) >= staleMemory
	if s.Observing() || s.StaleRunsOut.After(s.Now.At) && onlyRefreshes && !s.down() {
		s.StaleRunsOut = time.Time{}
	}
}

// Mark moves the recent window on, and returns the totals.
func (r *Recorder) Mark(gate breaker.Snapshot) Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.copy()
	now.ReplicaFailures = map[string]uint64{}
	for _, replica := range gate.Replicas {
		now.ReplicaFailures[replica.Address] = replica.Failures
	}
	queued := slices.ContainsFunc(gate.Lanes, func(l breaker.LaneSnapshot) bool { return l.Queued > 0 })
	if len(r.past) > 0 && !queued {
		r.calm.learn(&now, &r.past[len(r.past)-1])
	}
	switch {
	case anyCircuitOpen(gate): // then everything hangs, and not only junk
		r.floodedAt = time.Time{}
	case flooded(gate):
		r.floodedAt = now.At
	}
	r.past = append(r.past, now)
	for now.At.Sub(r.past[0].At) > recentWindow {
		r.past = r.past[1:]
	}
	return now
}

func (r *Recorder) copy() Counts {
	c := r.now
	c.At, c.Reviews, c.Stale = time.Now(), maps.Clone(c.Reviews), maps.Clone(c.Stale)
	for kind, took := range r.took {
		c.Calls[kind].Took = metrics.Read(took)
	}
	for flow, waits := range r.waits {
		c.Waits[flow] = metrics.Read(waits)
	}
	return c
}
