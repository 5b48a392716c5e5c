package proxy

import (
	"context"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/review"
)

// forward passes a review on byte for byte, under the cap, the deadline and the
// breaker. It may have side effects, so it is never cached, merged or repeated,
// and never sent for a caller that has already left.
func (x *exchange) forward(ctx context.Context) (response, error) {
	if !x.inside {
		return response{}, errAtCapacity
	}
	left := x.timeLeft()
	if left <= 0 {
		return response{}, errDeadline
	}
	c := new(call)
	x.prepare(c)
	defer c.callers.Store(0)
	slot, err := c.acquire(ctx, laneOf(x.review.Kind, x.flow), x.Limits.MaxQueueWait, left)
	if err == nil && ctx.Err() != nil {
		slot.Done(breaker.Neutral)
		err = context.Canceled
	}
	if err != nil {
		c.body.release()
		return response{}, err
	}

	type result struct {
		answer review.Answer
		held   payload
		err    error
	}
	// Unbuffered, so that exactly one side ends up holding the reply.
	done, gone := make(chan result), make(chan struct{})
	defer close(gone)
	c.hook.proxy.spawn(func() {
		var res result
		defer func() {
			c.body.release()
			select {
			case done <- res:
			case <-gone:
				res.held.release()
			}
		}()
		defer c.hook.contain(&res.err)
		res.answer, res.held, res.err = c.send(slot)
	})

	timer := time.NewTimer(x.timeLeft())
	defer timer.Stop()
	select {
	case res := <-done:
		x.held = res.held
		return response{OutcomeForwarded, res.answer.Reply}, res.err
	case <-timer.C:
		return response{}, errDeadline
	case <-ctx.Done():
		return response{}, context.Canceled
	}
}
