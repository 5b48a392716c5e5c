// Package call is the only way to a webhook. Merged, forwarded, canary and
// observed calls all take a slot here, are timed here, and report to the gate,
// the counters and the conditions here.
package call

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/health"
	"github.com/breakwater/breakwater/proxy/internal/limits"
	"github.com/breakwater/breakwater/proxy/internal/review"
	"github.com/breakwater/breakwater/proxy/internal/stats"
	"github.com/breakwater/breakwater/proxy/internal/upstream"
)

// Target is where calls go, as of one reload.
type Target struct {
	Client       *upstream.Client
	Timeout      time.Duration
	DenyStatuses []int
	MaxBodySize  int
}

// Call is one review on its way to the webhook. Once sent it belongs to the
// process: it keeps its slot until the webhook answers or Target.Timeout passes,
// whoever still waits for it.
type Call struct {
	Target *Target
	Review review.Review
	Route  upstream.Route
	Body   []byte
	// Relay, in observe mode, is sent in place of Route and Body, past every limit.
	Relay *http.Request

	// Request asks the gate for a slot. Do fills in its Hold.
	breaker.Request
	// LateAfter is how long the call may take before it counts as a failure.
	LateAfter time.Duration
	// Unjudged keeps the result from bearing on any circuit.
	Unjudged bool
	// OnSend runs as the call goes out, and OnLate once LateAfter has passed. Either may be nil.
	OnSend, OnLate func()
}

// Result is what came of a call.
type Result struct {
	Answer review.Answer
	// Sent is zero if the call never went out.
	Sent time.Time
	Late bool
	// Held is the body of an opaque or relayed reply, which the receiver must release.
	Held limits.Payload
	// Relayed is the whole reply to a Relay, even beside an error.
	Relayed *http.Response
}

// Caller makes one webhook's calls.
type Caller struct {
	// Process cuts every call off when it ends.
	Process context.Context
	Gate    *breaker.Gate
	Replies *limits.Budget
	Stats   *stats.Recorder
	Health  *health.Tracker
}

// Lane gives each kind its own queues and circuits. Kind Unknown, which no
// review has, is for the calls that we make unasked.
func Lane(kind review.Kind, flow breaker.Flow) breaker.Lane {
	return breaker.Lane{Class: breaker.Class(kind), Flow: flow}
}

// Do waits for a slot, for as long as ctx lasts, and makes the call.
func (c *Caller) Do(ctx context.Context, call *Call) (Result, error) {
	slot, err := c.acquire(ctx, call)
	if err != nil {
		return Result{}, err
	}
	defer slot.Done(breaker.Neutral) // only a panic leaves it held
	if call.OnSend != nil {
		call.OnSend()
	}
	res := Result{Sent: time.Now()}
	timer := time.AfterFunc(call.LateAfter, func() {
		if call.OnLate != nil {
			call.OnLate()
		}
		if !call.Unjudged {
			slot.Late()
		}
		c.noteLate(call)
	})
	if call.Relay != nil {
		err = c.relay(call, &res)
	} else {
		err = c.post(call, &res)
	}
	res.Late = !timer.Stop()
	slot.Done(call.result(res.Answer, err))
	c.noteEnd(call, res, err)
	if res.Relayed == nil && (err != nil || res.Answer.Verdict != review.Opaque) {
		res.Held.Release()
	}
	return res, err
}

func (c *Caller) acquire(ctx context.Context, call *Call) (*breaker.Slot, error) {
	call.Hold = call.Target.Timeout
	if call.Relay != nil {
		slot, overCap := c.Gate.Force(call.Request)
		if overCap {
			c.Stats.Observe(stats.Observed{OverCap: 1})
		}
		return slot, nil
	}
	queued := time.Now()
	slot, err := c.Gate.Acquire(ctx, call.Request)
	if err != nil {
		return nil, err
	}
	c.Stats.QueueWait(call.Lane.Flow, time.Since(queued))
	if ctx.Err() != nil {
		slot.Done(breaker.Neutral)
		return nil, context.Canceled
	}
	return slot, nil
}

// result is what a finished call tells its circuit.
func (call *Call) result(answer review.Answer, err error) breaker.Result {
	var failed *upstream.Error
	switch {
	case call.Unjudged:
		return breaker.Neutral
	case errors.As(err, &failed) && failed.Reason != reasonRejected:
		return breaker.Failed
	case err != nil:
		return breaker.Neutral
	case answer.Verdict == review.Allow:
		return breaker.Allowed
	default:
		return breaker.Answered
	}
}
