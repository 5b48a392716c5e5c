package proxy

import (
	"context"
	"sync"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/review"
)

// flight is a call that equal reviews share. Waiters cost it nothing and take no
// place in a queue.
type flight struct {
	call
	origin origin
	lane   breaker.Lane
	// done is closed once answer and err are set.
	done   chan struct{}
	answer review.Answer
	err    error
}

// flights are the shared calls under way. Its lock comes before the caches'.
type flights struct {
	mu    sync.Mutex
	byKey map[cache.Key]*flight
}

// share joins or starts the call for this review, and waits for it or the deadline.
func (x *exchange) share(ctx context.Context, hasStale bool) (review.Answer, error) {
	h := x.hook
	if !x.inside || x.flow != breaker.Known && h.door.crowded() {
		return review.Answer{}, errAtCapacity
	}
	f := x.join(hasStale)
	defer f.callers.Add(-1)
	// A call that is already late has failed. It is worth waiting for only with
	// nothing to fall back on, and no open circuit to say that it is hopeless.
	if f.overdue.Load() && (hasStale || h.gate.State(f.lane) != breaker.Closed) {
		return review.Answer{}, errDeadline
	}
	timer := time.NewTimer(x.timeLeft())
	defer timer.Stop()
	select {
	case <-f.done:
		if f.answer.Verdict == review.Allow && x.tooLateFor(f) {
			return review.Answer{}, errDeadline
		}
		return f.answer, f.err
	case <-timer.C:
		return review.Answer{}, errDeadline
	case <-ctx.Done():
		return review.Answer{}, context.Canceled
	}
}

// tooLateFor reports whether a caller joined a call so old that its allow, had it
// come at once and been cached, would have run out before the caller arrived.
func (x *exchange) tooLateFor(f *flight) bool {
	if f.sent.IsZero() { // answered from the cache
		return false
	}
	life := x.tokenSettings()
	if x.review.Kind == review.AccessReview {
		life = x.accessSettings()
	}
	expiry := x.claims.Expiry
	return x.arrived.Sub(f.sent) > max(life.AllowTTL+life.StaleFor, x.Deadline) ||
		expiry.After(f.sent) && !expiry.After(x.arrived)
}

func (x *exchange) join(hasStale bool) *flight {
	h, store := x.hook, x.hook.cacheFor(x.review.Kind)
	h.flights.mu.Lock()
	defer h.flights.mu.Unlock()
	if f, ok := h.flights.byKey[x.key]; ok {
		f.callers.Add(1)
		return f
	}
	f := &flight{
		origin: x.origin(),
		lane:   laneOf(x.review.Kind, x.flow),
		done:   make(chan struct{}),
	}
	// A flight may have landed between our lookup and this lock.
	if entry, ok := store.Fresh(x.key, time.Now()); ok {
		if f.answer = entry.Answer; entry.Unbelieved {
			f.err = errLateDenial
		}
		close(f.done)
		return f
	}
	x.prepare(&f.call)
	h.flights.byKey[x.key] = f
	h.proxy.spawn(func() { f.fly(hasStale) })
	return f
}

// fly is the shared call: circuit, slot, webhook, store.
func (f *flight) fly(hasStale bool) {
	h := f.hook
	growStack(0)
	defer f.land()
	defer h.contain(&f.err)
	maxWait, budget := f.Limits.MaxQueueWait, f.Deadline
	if hasStale {
		maxWait, budget = maxWait/2, budget/2
	}
	slot, err := f.acquire(h.proxy.ctx, f.lane, maxWait, budget)
	if err != nil {
		f.err = err
		return
	}
	f.origin.sending(h)
	answer, _, err := f.send(slot)
	f.body.release()
	f.body.data = nil
	if err == nil {
		err = f.settle(f.review, f.origin, answer, f.overdue.Load(), f.confirmByCanary)
	}
	if f.err = err; err == nil {
		f.answer = answer
		if answer.Verdict == review.Allow && f.review.Kind == review.TokenReview {
			h.canary.learn(f.review.APIVersion, f.route)
		}
	}
}

// land runs after the verdict is stored, so a newcomer finds the flight or the entry.
func (f *flight) land() {
	f.body.release()
	flights := &f.hook.flights
	flights.mu.Lock()
	defer flights.mu.Unlock()
	if flights.byKey[f.origin.Key] == f { // a purge may have let another take its place
		delete(flights.byKey, f.origin.Key)
	}
	close(f.done)
}

// growStack grows a new goroutine's stack in one step, while it is still empty.
// Left to double on demand, deep inside net/http and the JSON decoder, the
// copying is about a twelfth of a miss's CPU.
//
//go:noinline
func growStack(i int) byte {
	var room [10 << 10]byte
	return room[i]
}
