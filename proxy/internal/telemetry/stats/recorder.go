// Package stats counts what happens at one webhook, for metrics, status and logs alike.
package stats

import (
	"maps"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/family"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/callers"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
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

	mu  sync.Mutex
	now Counts
	// past holds copies of now, oldest first, back to the start of recentWindow.
	past []*Counts
	calm Calm
	// observed counts from the last change of settings.
	settings      config.Webhook
	observed      status.Observed
	observedSince time.Time
	// lastRescue is when a stale allow last stood in for a failure.
	lastRescue time.Time
}

// NewRecorder returns a recorder whose recent window begins now.
func NewRecorder() *Recorder {
	families := family.NewTracker()
	return &Recorder{Families: families, Callers: callers.New(families), now: Counts{Reviews: map[Labels]uint64{}}, past: []*Counts{{At: time.Now()}}}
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
	r.now.Reviews[Labels{e.Review.Kind, e.Flow, e.Outcome, e.Cause}]++
	if e.Outcome == event.StaleAllow && e.Cause != event.Refreshing {
		r.lastRescue = time.Now()
	}
}

// QueueWait counts the wait of a call that got a slot, and whether it repeats another for the same review.
func (r *Recorder) QueueWait(kind review.Kind, flow breaker.Flow, d time.Duration, repeats bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now.Waits[flow].Observe(d)
	if repeats {
		r.now.Calls[kind].Retried++
	}
}

// CallEnded counts a call that has told us of the webhook's health. failure may be nil.
func (r *Recorder) CallEnded(kind review.Kind, took time.Duration, failure *upstream.Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now.Calls[kind].Took.Observe(took)
	if failure == nil {
		return
	}
	r.now.Calls[kind].Failed++
	if failure.Status == http.StatusTooManyRequests {
		r.now.Calls[kind].Throttled++
	}
}

// CallLate counts a call as it becomes late.
func (r *Recorder) CallLate(kind review.Kind) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now.Calls[kind].Late++
}

// Observe adds to the counts of observe mode.
func (r *Recorder) Observe(more status.Observed) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now.Observed.Add(more)
	r.observed.Add(more)
}

// Read fills in the recorder's part of a snapshot, after the cache's and the conditions.
func (r *Recorder) Read(s *Snapshot, gate breaker.Snapshot) {
	s.Callers = r.Callers.Evidence()
	r.mu.Lock()
	defer r.mu.Unlock()
	s.Counts, s.Then, s.Calm = r.copy(gate), r.past[0], r.calm
	s.Recent, s.Settings, s.Forecast, s.ForecastSince = s.Since(s.Then), r.settings, r.observed, r.observedSince
	for _, mark := range append(slices.Clip(r.past), s.Counts) {
		hanging := slices.ContainsFunc(mark.Gate.Classes, func(c breaker.ClassSnapshot) bool { return c.Flooded })
		// What hung before a circuit opened may have been the start of an outage.
		s.Flooded = (s.Flooded || hanging) && !mark.CircuitOpen() || hanging && mark == s.Counts
	}
	// The cache cannot tell why it gave a stale allow. One that is being refreshed will
	// not run out, unless the webhook is down, which no caller then waits to hear.
	if s.Observing() || s.StaleRunsOut.After(s.At) && time.Since(r.lastRescue) >= staleMemory && !s.down() {
		s.StaleRunsOut = time.Time{}
	}
}

// Mark moves the recent window on. It returns what has happened since the last mark, and in the window.
func (r *Recorder) Mark(gate breaker.Snapshot) (latest, recent *Span) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.copy(gate)
	latest = now.Since(r.past[len(r.past)-1])
	r.calm.learn(latest, gate)
	r.past = slices.DeleteFunc(append(r.past, now), func(mark *Counts) bool { return now.At.Sub(mark.At) > recentWindow })
	return latest, now.Since(r.past[0])
}

func (r *Recorder) copy(gate breaker.Snapshot) *Counts {
	c := r.now
	c.At, c.Reviews, c.Gate = time.Now(), maps.Clone(c.Reviews), gate
	return &c
}
