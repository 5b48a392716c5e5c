package call

import (
	"context"
	"errors"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// acquire waits for a slot, for as long as ctx lasts.
func (c *Caller) acquire(ctx context.Context, call *Call, req breaker.Request) (*breaker.Slot, error) {
	if call.Relay != nil {
		slot, overCap := c.Gate.Force(req)
		if overCap {
			c.Stats.Observe(status.Observed{OverCap: 1})
		}
		return slot, nil
	}
	queued := time.Now()
	slot, err := c.Gate.Acquire(ctx, req)
	if err != nil {
		return nil, err
	}
	c.Stats.QueueWait(req.Lane.Flow, time.Since(queued))
	if ctx.Err() != nil {
		slot.Done(breaker.Neutral)
		return nil, context.Canceled
	}
	if req.Repeat {
		c.Stats.Retried(call.Review.Kind)
	}
	return slot, nil
}

// attempt sends the review once, and frees the slot.
func (c *Caller) attempt(call *Call, slot *breaker.Slot) (res Result, err error) {
	defer slot.Done(breaker.Neutral) // only a panic leaves it held
	replica := slot.Replica()
	if call.OnSend != nil {
		call.OnSend(replica)
	}
	res = Result{Replica: replica, Sent: time.Now(), slot: slot}
	ctx, end := context.WithCancelCause(c.Work.Context())
	defer end(nil)
	timeOut := func() { end(context.DeadlineExceeded) }
	defer time.AfterFunc(call.Target.Timeout, timeOut).Stop()
	timer := time.AfterFunc(call.LateAfter, func() {
		if call.OnLate != nil {
			call.OnLate(replica)
		}
		if !call.Unjudged {
			slot.Late()
		}
		if call.Relay == nil { // a relayed call is its caller's to end
			slot.OnHangUp(timeOut)
		}
		c.noteLate(call)
	})
	if client := call.Target.Client.At(replica); call.Relay != nil {
		err = c.relay(client, call, &res)
	} else if err = c.post(ctx, client, call, &res); err != nil && errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		err = client.Explain(context.DeadlineExceeded) // over HTTP/2, net/http would only say "canceled"
	}
	res.Late, res.Said = !timer.Stop(), call.result(res.Answer, err)
	slot.Done(res.Said)
	c.noteEnd(call, res, err)
	if res.Relayed == nil && (err != nil || res.Answer.Verdict != review.Opaque) {
		res.Held.Release()
	}
	return res, err
}

// result is what a finished attempt tells the gate.
func (call *Call) result(answer review.Answer, err error) breaker.Result {
	failure, failed := errors.AsType[*upstream.Error](err)
	switch {
	case call.Unjudged:
		return breaker.Neutral
	case failed && failure.Unsent():
		return breaker.Unreachable
	case failed && failure.Reason != reasonRejected:
		return breaker.Failed
	case err != nil:
		return breaker.Neutral
	case answer.Verdict == review.Allow:
		return breaker.Allowed
	case answer.Verdict == review.Deny && call.Review.Kind == review.TokenReview:
		return breaker.Denied
	default:
		return breaker.Answered
	}
}
