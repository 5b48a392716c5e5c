package pipeline

import (
	"context"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/internal/belief"
	"github.com/breakwater/breakwater/proxy/internal/call"
	"github.com/breakwater/breakwater/proxy/internal/flight"
	"github.com/breakwater/breakwater/proxy/internal/limits"
	"github.com/breakwater/breakwater/proxy/internal/review"
)

// share joins or starts the call for this review, and waits for it or the deadline.
func (x *exchange) share(ctx context.Context, hasStale bool) (review.Answer, error) {
	if !x.counted || x.flow != breaker.Known && x.Budgets.Crowded() {
		return review.Answer{}, limits.ErrAtCapacity
	}
	q := x.question()
	f, leader := x.flights.Join(flight.Key{Review: x.key, Epoch: q.origin.Epoch}, call.Lane(x.review.Kind, x.flow))
	defer f.Leave()
	if leader {
		c, body := x.newCall(&f.Callers), x.body.HandOver()
		if hasStale {
			c.MaxWait, c.Budget = c.MaxWait/2, c.Budget/2
		}
		x.Work.Go(func() { q.flights.Land(f, q.fly(f, c, &body)) })
	}
	// A call that is already late has failed. It is worth waiting for only with
	// nothing to fall back on, and no open circuit to say that it is hopeless.
	if f.Overdue.Load() && (hasStale || x.Caller.Gate.State(f.Lane) != breaker.Closed) {
		return review.Answer{}, errDeadline
	}
	timer := time.NewTimer(x.timeLeft())
	defer timer.Stop()
	select {
	case <-f.Done():
		res := f.Result()
		if res.Answer.Verdict == review.Allow && x.tooLateFor(res.Sent) {
			return review.Answer{}, errDeadline
		}
		return res.Answer, res.Err
	case <-timer.C:
		return review.Answer{}, errDeadline
	case <-ctx.Done():
		return review.Answer{}, context.Canceled
	}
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
	return x.arrived.Sub(sent) > max(life, x.config.Deadline) || expiry.After(sent) && !expiry.After(x.arrived)
}

// fly is the shared call: slot, webhook, belief, cache.
func (q *question) fly(f *flight.Flight, c *call.Call, body *limits.Payload) (out flight.Result) {
	defer body.Release()
	defer background.Contain(q.Log, &out.Err)
	// Another flight may have landed between the leader's lookup and its joining.
	if entry, ok := q.Verdicts.Cache(q.review.Kind).Fresh(q.origin.Key, time.Now()); ok {
		if entry.Unbelieved {
			return flight.Result{Err: belief.ErrLate}
		}
		return flight.Result{Answer: entry.Answer}
	}
	isToken := q.review.Kind == review.TokenReview
	c.OnSend = q.sending
	c.OnLate = func() {
		f.Overdue.Store(true)
		if isToken && f.Lane.Flow == breaker.Known && q.Canary.Armed() {
			q.Canary.Ask() // by the time of the denial, an outage may be over
		}
	}
	res, err := q.Caller.Do(q.Work.Context(), c)
	c.Body = nil
	body.Release()
	if err == nil {
		err = q.record(res, func() belief.Canary {
			overdue := time.AfterFunc(q.config.Deadline-time.Since(res.Sent), func() { f.Overdue.Store(true) })
			defer overdue.Stop()
			q.Canary.Learn(q.review.APIVersion, c.Route)
			return q.Canary.Consult(res.Sent)
		})
	}
	if err != nil {
		return flight.Result{Err: err}
	}
	if isToken && res.Answer.Verdict == review.Allow {
		q.Canary.Learn(q.review.APIVersion, c.Route)
	}
	return flight.Result{Answer: res.Answer, Sent: res.Sent}
}
