package call

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// acquire waits for a slot, for as long as ctx lasts. Nobody watches the time of a
// call that has no caller, or of a repeat, so those also stop at their deadline.
func (c *Caller) acquire(ctx context.Context, call *Call, req breaker.Request) (*breaker.Slot, error) {
	if call.Relay != nil && !call.Queued {
		slot, overCap := c.Gate.Force(req)
		if overCap {
			c.Stats.Observe(status.Observed{OverCap: 1})
		}
		return slot, nil
	}
	if req.Ticket == nil || req.Background || req.Repeat {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, req.Deadline, breaker.ErrQueueTimeout)
		defer cancel()
	}
	queued := time.Now()
	slot, err := c.Gate.Acquire(ctx, req)
	if err != nil || call.Replay != nil {
		return slot, err
	}
	c.Stats.QueueWait(call.Review.Kind, slot.Lane.Flow, time.Since(queued), req.Repeat)
	return slot, nil
}

// attempt sends the review once, and frees the slot.
func (c *Caller) attempt(call *Call, slot *breaker.Slot) (res Result, err error) {
	defer slot.Done(breaker.Neutral) // only a panic leaves it held
	replica, sent := slot.Address(), time.Now()
	if call.OnSend != nil {
		call.OnSend(replica)
	}
	if call.OnLate != nil {
		defer time.AfterFunc(call.LateAfter, func() { call.OnLate(replica) }).Stop()
	}
	res = Result{Replica: replica, Sent: sent, slot: slot}
	if call.Relay != nil { // it is its caller's to end
		slot.Watch(func() { c.noteLate(call.Review.Kind, sent) }, nil)
		err = c.relay(call.Target.Client.At(replica), call, &res)
	} else {
		err = c.send(call, &res)
	}
	res.Late, res.Said = time.Since(sent) >= call.LateAfter, call.result(res.Answer, err)
	slot.Done(res.Said)
	if call.Replay == nil {
		c.noteEnd(call, res, err)
	}
	if res.Relayed == nil && (err != nil || res.Answer.Verdict != review.Opaque) {
		res.Held.Release()
	}
	return res, err
}

// send makes a call that belongs to the process, and that only its time-out or the gate ends.
func (c *Caller) send(call *Call, res *Result) (err error) {
	ctx, end := context.WithTimeout(c.Work.Context(), call.Target.Timeout)
	defer end()
	client, sent := call.Target.Client.At(res.Replica), res.Sent
	if call.Replay != nil {
		res.slot.Watch(nil, end)
		res.Answer, err = call.Replay(ctx, res.slot.Repeat)
	} else {
		res.slot.Watch(func() { c.noteLate(call.Review.Kind, sent) }, end)
		err = c.post(ctx, client, call, res)
	}
	if err != nil && ctx.Err() != nil && c.Work.Context().Err() == nil {
		return client.Explain(context.DeadlineExceeded) // over HTTP/2, net/http would only say "canceled"
	}
	return err
}

// result is what a finished attempt tells the gate.
func (call *Call) result(answer review.Answer, err error) breaker.Result {
	failure, failed := errors.AsType[*upstream.Error](err)
	switch {
	case failed && failure.Unsent():
		return breaker.Unreachable
	case failed && failure.Status == http.StatusTooManyRequests:
		return breaker.Throttled
	case failed && failure.Reason != reasonRejected:
		return breaker.Failed
	case err != nil:
		return breaker.Neutral
	case call.Review.Kind == review.TokenReview && answer.Verdict != review.Allow:
		return breaker.Denied
	default:
		return breaker.Answered
	}
}
