package pipeline

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/memory"
)

// forward passes a review on byte for byte, under the cap, the deadline and the
// breaker. It may have side effects, so it is never cached or merged, repeated only
// where kube-apiserver would repeat it, and never sent for a caller that has already left.
func (x *exchange) forward(ctx context.Context) (response, error) {
	if !x.counted {
		return response{}, memory.ErrAtCapacity
	}
	left := x.timeLeft()
	if left <= 0 {
		return response{}, errDeadline
	}
	var (
		callers atomic.Int32
		sent    atomic.Bool
	)
	callers.Store(1)
	defer callers.Store(0)
	c, body, parts := x.newCall(&callers, false), x.body.HandOver(), x.Parts
	c.OnSend = func(string) { sent.Store(true) }

	type ending struct {
		call.Result
		err error
	}
	// Unbuffered, so that exactly one side ends up holding the reply.
	done := make(chan ending)
	waiting, leave := context.WithCancel(ctx)
	defer leave()
	x.Work.Go(func() {
		var end ending
		defer func() {
			body.Release()
			select {
			case done <- end:
			case <-waiting.Done():
				end.Held.Release()
			}
		}()
		defer background.Contain(parts.Log, &end.err)
		end.Result, end.err = parts.Caller.Do(waiting, c)
	})

	timer := time.NewTimer(left)
	defer timer.Stop()
	select {
	case end := <-done:
		x.held = end.Held
		return response{outcome: event.Forwarded, Reply: end.Answer.Reply}, end.err
	case <-timer.C:
		if !sent.Load() {
			return response{}, breaker.ErrQueueTimeout
		}
		return response{}, errDeadline
	case <-ctx.Done():
		return response{}, context.Canceled
	}
}
