package pipeline

import (
	"context"
	"sync"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
)

// askAgainAfter is how often kube-apiserver itself would send a review that hangs.
const askAgainAfter = 30 * time.Second

// flight is one call that equal reviews share.
type flight struct {
	key    cache.Key
	ticket breaker.Ticket
	// withdraw is nil for a flight that is worth sending with nobody waiting.
	withdraw context.CancelFunc
	// done is closed once the rest is set. The verdict is zero if one turned up in the cache.
	done    chan struct{}
	verdict store.Verdict
	err     error
}

// flights are those under way. Unlike singleflight, it keeps nothing for a waiter, who
// may leave at any time, and a newcomer need not join a call that is already late.
type flights struct {
	mu    sync.Mutex
	byKey map[cache.Key]*flight
}

// share joins or starts the call for this review, and waits for it.
func (x *exchange) share(ctx context.Context, history cache.History) (store.Verdict, error) {
	if !x.mayWait() {
		return store.Verdict{}, memory.ErrAtCapacity
	}
	q, c, gate := x.question(history), x.newCall(history.Stale), x.Caller.Gate
	open := history.Stale && gate.State(&c.Request) != breaker.Closed
	// While the webhook answers, no verdict may rest on a peer's word.
	refreshes := history.Stale && !history.FromPeer && x.config.Cache.StaleAfterSet && x.review.Kind == review.TokenReview
	c.Background = (open || refreshes) && !c.Aside

	lateAfter := c.FailsAfter
	if lateAfter == 0 || c.Guarded && x.config.Deadline.Auto {
		lateAfter = gate.Patience(c.Lane.Class)
	}
	f, lead, late := x.flights.join(x.inquiry.Key, lateAfter, c.Background)
	defer x.flights.leave(f)
	c.Ticket = &f.ticket
	if lead != nil {
		body := x.body.HandOver()
		x.Work.Go(func() {
			f.verdict, f.err = q.fly(lead, c, &body)
			q.flights.land(f)
		})
	}
	switch {
	case open:
		return store.Verdict{}, breaker.ErrOpen
	case late && history.Stale:
		return store.Verdict{}, call.ErrDeadline // this review has waited once already
	}

	wait := x.wait(history.Stale)
	if brief := (call.Wait{Since: x.arrived, Until: x.arrived.Add(x.config.Cache.StaleAfter)}); refreshes && brief.Until.Before(wait.Until) {
		err := x.Caller.Await(ctx, f.done, &c.Request, brief)
		if now := x.inquiry.History(); err != nil && ctx.Err() == nil && now.Stale && !now.FromPeer {
			return store.Verdict{}, errRefreshing
		}
	}
	if err := x.Caller.Await(ctx, f.done, &c.Request, wait); err != nil {
		return store.Verdict{}, err
	}
	return f.verdict, f.err
}

// join returns the flight for a review. late means that it had one out for lateAfter already, and
// then another is started if it may do better. lead is set for the caller who must make the call
// and land it. Unless that is detached, lead ends if every caller leaves before it is sent.
func (g *flights) join(key cache.Key, lateAfter time.Duration, detached bool) (f *flight, lead context.Context, late bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f = g.byKey[key]
	leads := f == nil
	if !leads {
		sent, ok := f.ticket.Sent()
		late = ok && time.Since(sent) >= lateAfter
		leads = late && (!f.ticket.Spent() || time.Since(sent) >= askAgainAfter)
	}
	if leads {
		f, lead = &flight{key: key, done: make(chan struct{})}, context.Background()
		g.byKey[key] = f
		if !detached {
			lead, f.withdraw = context.WithCancel(lead)
		}
	}
	f.ticket.Callers.Add(1)
	return f, lead, late
}

// leave must follow each join. A call that nobody waits for is not sent.
func (g *flights) leave(f *flight) {
	g.mu.Lock()
	defer g.mu.Unlock()
	callers := f.ticket.Callers.Add(-1)
	if _, sent := f.ticket.Sent(); callers == 0 && !sent && f.withdraw != nil {
		f.withdraw()
		g.forget(f)
	}
}

// land must come after the verdict is stored, so that a newcomer finds either the flight or the entry.
func (g *flights) land(f *flight) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.forget(f)
	close(f.done)
}

func (g *flights) forget(f *flight) {
	if g.byKey[f.key] == f {
		delete(g.byKey, f.key)
	}
}
