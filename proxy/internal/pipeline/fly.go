package pipeline

import (
	"context"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/internal/belief"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/flight"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
)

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
