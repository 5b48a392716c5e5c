package pipeline

import (
	"context"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/internal/belief"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/flight"
	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
)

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
	f := x.flights.Join(x.inquiry.Key, lateAfter, c.Background)
	defer x.flights.Leave(f.Flight)
	c.Ticket = &f.Ticket
	if f.Lead != nil {
		body := x.body.HandOver()
		x.Work.Go(func() { q.flights.Land(f.Flight, q.fly(f.Lead, c, &body)) })
	}
	switch {
	case open:
		return store.Verdict{}, breaker.ErrOpen
	case f.Late && history.Stale:
		return store.Verdict{}, call.ErrDeadline // this review has waited once already
	}

	wait := x.wait(history.Stale)
	if brief := (call.Wait{Since: x.arrived, Until: x.arrived.Add(x.config.Cache.StaleAfter)}); refreshes && brief.Until.Before(wait.Until) {
		err := x.Caller.Await(ctx, f.Done(), &c.Request, brief)
		if now := x.inquiry.History(); err != nil && ctx.Err() == nil && now.Stale && !now.FromPeer {
			return store.Verdict{}, errRefreshing
		}
	}
	if err := x.Caller.Await(ctx, f.Done(), &c.Request, wait); err != nil {
		return store.Verdict{}, err
	}
	res := f.Result()
	return res.Verdict, res.Err
}

// fly is the shared call: slot, webhook, belief, cache.
func (q *question) fly(ctx context.Context, c call.Call, body *memory.Payload) (out flight.Result) {
	defer body.Release()
	defer background.Contain(q.Log, &out.Err)
	// Another flight may have landed between the leader's lookup and its joining.
	if _, ok := q.inquiry.Fresh(); ok {
		return flight.Result{}
	}
	isToken := q.review.Kind == review.TokenReview
	c.OnSend = q.sending
	if isToken && q.standing && c.Lane.Flow == breaker.Known && q.Canary.Armed() {
		c.OnLate = q.Canary.Ask // by the time of the denial, an outage may be over
	}
	record := func(res call.Result) error {
		return q.record(res, func() belief.Canary { return q.Canary.Consult(res.Replica, res.Sent) })
	}
	c.OnNewer = func(res call.Result) { _ = record(res) } // the callers have had their answer
	res, err := q.Caller.Do(ctx, c)
	body.Release()
	if err != nil {
		q.recordError(res, err)
		return flight.Result{Err: err}
	}
	if isToken && (q.standing || res.Answer.Verdict == review.Allow) {
		q.Canary.Learn(q.review.APIVersion, c.Route)
	}
	err = record(res)
	if err != nil {
		return flight.Result{Err: err}
	}
	return flight.Result{Verdict: q.verdict(res)}
}
