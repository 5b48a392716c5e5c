package pipeline

import (
	"context"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/flight"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
)

// share joins or starts the call for this review, and waits for it.
func (x *exchange) share(ctx context.Context, history cache.History) (review.Answer, error) {
	if !x.mayWait() {
		return review.Answer{}, memory.ErrAtCapacity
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
	f := x.flights.Join(flight.Key{Review: x.key, Epoch: q.origin.Epoch}, lateAfter, c.Background)
	defer x.flights.Leave(f.Flight)
	c.Ticket = &f.Ticket
	if f.Lead != nil {
		q.order = f.Order
		body := x.body.HandOver()
		x.Work.Go(func() { q.flights.Land(f.Flight, q.fly(f.Lead, c, &body)) })
	}
	switch {
	case open:
		return review.Answer{}, breaker.ErrOpen
	case f.Replaces && history.Stale:
		return review.Answer{}, call.ErrDeadline // this review has waited once already
	}

	wait := x.wait(history.Stale)
	if brief := (call.Wait{Since: x.arrived, Until: x.arrived.Add(x.config.Cache.StaleAfter)}); refreshes && brief.Until.Before(wait.Until) {
		err := x.Caller.Await(ctx, f.Done(), &c.Request, brief)
		if now := x.cache().History(x.key, time.Now()); err != nil && ctx.Err() == nil && now.Stale && !now.FromPeer {
			return review.Answer{}, errRefreshing
		}
	}
	if err := x.Caller.Await(ctx, f.Done(), &c.Request, wait); err != nil {
		return review.Answer{}, err
	}
	res := f.Result()
	if res.Err == nil && res.Answer.Verdict == review.Allow && x.tooLateFor(res.Sent) {
		return review.Answer{}, call.ErrDeadline
	}
	return res.Answer, res.Err
}

// tooLateFor reports whether a caller joined a call so old that its allow, had it
// come at once and been cached, would have run out before the caller arrived.
func (x *exchange) tooLateFor(sent time.Time) bool {
	if sent.IsZero() { // answered from the cache
		return false
	}
	life := x.config.Cache.AllowTTL + x.config.Cache.StaleFor
	if x.review.Kind == review.AccessReview {
		life = x.config.Authorization.AllowTTL + x.config.Authorization.StaleFor
	}
	expiry := x.claims.Expiry
	return x.arrived.Sub(sent) > max(life, x.config.Deadline.Value) || expiry.After(sent) && !expiry.After(x.arrived)
}
