// Package call is the only way to a webhook. Merged, forwarded, canary and
// observed calls all take a slot here, go to a replica, are timed and repeated
// here, and report to the gate, the counters and the conditions here.
package call

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status/health"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// Target is where calls go, as of one reload.
type Target struct {
	Client       *upstream.Client
	Timeout      time.Duration
	DenyStatuses []int
	MaxBodySize  int
	// Attempts is the most calls for one review.
	Attempts int
}

// Call is one review on its way to the webhook. Once sent it belongs to the
// process: it keeps its slot until the webhook answers or Target.Timeout passes,
// whoever still waits for it.
type Call struct {
	Target *Target
	Review review.Review
	Route  upstream.Route
	Body   []byte
	// Relay, in observe mode, is sent in place of Body, past every limit. Unread
	// marks one that was not understood, in whose reply no verdict is looked for.
	Relay  *http.Request
	Unread bool

	// Patient is a login that has nothing to fall back on.
	Patient bool
	// Queued has a Relay wait for a slot, where it would otherwise pass every limit.
	Queued bool
	// Replay, if not nil, stands in for the webhook, and the call leaves no trace but at its gate.
	Replay func(ctx context.Context, repeat bool) (review.Answer, error)

	// Request asks the gate for a slot. Its Deadline covers every attempt.
	breaker.Request
	// LateAfter is how long an attempt may take for its denial to count as timely. Unlike
	// the gate's patience it is never learnt, or a slow false denial would come to look true.
	LateAfter time.Duration
	// OnSend runs as each attempt goes out, and OnLate once LateAfter has passed.
	// Either may be nil. Attempts may overlap, and may outlast Do.
	OnSend, OnLate func(replica string)
	// OnNewer, if not nil, gets a hedge's refusal that comes after the result.
	OnNewer func(Result)
}

// Result is what came of a call.
type Result struct {
	Answer review.Answer
	// Replica, Sent and Late are about the attempt that gave the result. Sent is
	// zero if none went out.
	Replica string
	Sent    time.Time
	Late    bool
	// Said is what that attempt told the gate.
	Said breaker.Result
	// Held is the body of an opaque or relayed reply, which the receiver must release.
	Held memory.Payload
	// Relayed is the whole reply to a Relay, even beside an error.
	Relayed *http.Response

	slot *breaker.Slot
	err  error
}

// Trusted reports whether its replica's denials count. For all but a Relay, Do has seen to that.
func (r Result) Trusted() bool { return r.slot.Trust() == breaker.Trusted }

// Caller makes one webhook's calls.
type Caller struct {
	// Work cuts every call off when it is closed.
	Work    *background.Group
	Log     *zap.Logger
	Gate    *breaker.Gate
	Budgets memory.Budgets
	Stats   *stats.Recorder
	Health  *health.Tracker
}

// Lane gives each kind its own queues and circuits. Kind Unknown, which no review
// has, is for the calls that must not wait behind any: the canary's and the callback's.
func Lane(kind review.Kind, flow breaker.Flow) breaker.Lane {
	return breaker.Lane{Class: breaker.Class(kind), Flow: flow}
}

// Do makes the call, and makes it again where that may help. Once ctx has ended,
// no further attempt is sent.
func (c *Caller) Do(ctx context.Context, call Call) (Result, error) {
	call.Hold, call.Repeatable = call.Target.Timeout, call.Review.Repeatable()
	t := &tries{Caller: c, Call: call, ctx: ctx, began: time.Now(), left: max(1, call.Target.Attempts)}
	res := t.race(call.Request)
	for res.err != nil {
		again := t.awaitRetry(res)
		if !again {
			break
		}
		next := t.race(t.away(res.Replica))
		// With no slot for the retry, the webhook's failure is the cause, unless that would skip a policy.
		if next.Sent.IsZero() && !call.Guarded {
			break
		}
		res = next
	}
	switch {
	case res.slot == nil || !t.free():
	case res.Said == breaker.Denied:
		res = t.checkDenial(res)
	case res.err != nil && res.slot.Risked: // we chose the sick replica, so the failure is ours
		res.err = unusable(ReasonLeftOut, fmt.Errorf("the review was a trial of a replica that is left out: %w", res.err))
	}
	return res, res.err
}

// tries is the attempts at one call. Only the goroutine of Do changes it.
type tries struct {
	*Caller
	Call
	ctx   context.Context
	began time.Time
	// left is how many attempts may still be made.
	left  int
	pause time.Duration
}

// free reports whether we may choose where the call goes, and how often.
func (t *tries) free() bool { return t.Relay == nil && t.Replica == "" && !t.Aside }
