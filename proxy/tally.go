package proxy

import (
	"maps"
	"sync"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/metrics"
	"github.com/breakwater/breakwater/proxy/internal/review"
)

// recentWindow is how far back the status page looks.
const recentWindow = time.Minute

// tally counts what happens at one webhook, for metrics, status and logs alike.
type tally struct {
	mu  sync.Mutex
	now counts
	// past holds copies of now, oldest first, back to the start of recentWindow.
	past []counts
}

type counts struct {
	at       time.Time
	reviews  map[reviewLabels]uint64
	stale    map[Outcome]uint64
	calls    [review.KindCount]callCounts
	waits    [breaker.FlowCount]metrics.Histogram
	observed Observed
}

type reviewLabels struct {
	kind    review.Kind
	flow    breaker.Flow
	outcome Outcome
}

type callCounts struct {
	took         metrics.Histogram
	failed, late uint64
}

func (t *tally) start() {
	t.now = counts{reviews: map[reviewLabels]uint64{}, stale: map[Outcome]uint64{}}
	t.mark()
}

func (t *tally) review(kind review.Kind, flow breaker.Flow, outcome Outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.now.reviews[reviewLabels{kind, flow, outcome}]++
}

func (t *tally) stale(cause Outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.now.stale[cause]++
}

func (t *tally) queueWait(flow breaker.Flow, d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.now.waits[flow].Observe(d)
}

func (t *tally) call(kind review.Kind, took time.Duration, failed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.now.calls[kind].took.Observe(took)
	t.now.calls[kind].failed += count(failed)
}

func (t *tally) late(kind review.Kind) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.now.calls[kind].late++
}

func (t *tally) observed(update func(*Observed)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	update(&t.now.observed)
}

// read returns the totals now, and as they were when the recent window began.
func (t *tally) read() (now, then counts) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.copy(), t.past[0]
}

// mark moves the recent window on, and returns the totals.
func (t *tally) mark() counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.copy()
	t.past = append(t.past, now)
	for now.at.Sub(t.past[0].at) > recentWindow {
		t.past = t.past[1:]
	}
	return now
}

func (t *tally) copy() counts {
	c := t.now
	c.at, c.reviews, c.stale = time.Now(), maps.Clone(c.reviews), maps.Clone(c.stale)
	return c
}

// outcomesSince counts, by outcome, the reviews since then that match.
func (c *counts) outcomesSince(then *counts, match func(reviewLabels) bool) map[Outcome]uint64 {
	outcomes := map[Outcome]uint64{}
	for labels, n := range c.reviews {
		if n -= then.reviews[labels]; n > 0 && match(labels) {
			outcomes[labels.outcome] += n
		}
	}
	return outcomes
}

// callsEnded is the number of calls that have told us of the webhook's health.
func (c *counts) callsEnded() (n uint64) {
	for i := range c.calls {
		n += c.calls[i].took.Count()
	}
	return n
}

// shows reports whether a lane is worth listing: the token flows always, and
// any other once it has been seen.
func (c *counts) shows(lane breaker.LaneSnapshot) bool {
	kind := review.Kind(lane.Class)
	if kind == review.TokenReview {
		return true
	}
	if kind == review.Unknown {
		return false
	}
	for labels := range c.reviews {
		if labels.kind == kind && labels.flow == lane.Flow {
			return true
		}
	}
	return lane.InUse+lane.Queued > 0
}
