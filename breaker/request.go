package breaker

import (
	"errors"
	"sync/atomic"
	"time"
)

// Flow ranks a call by its token's own history.
type Flow uint8

// The flows, highest first.
const (
	Known Flow = iota
	Returning
	New
	Doubtful
	FlowCount
)

func (f Flow) String() string {
	return [FlowCount]string{"known", "returning", "new", "doubtful"}[f]
}

// stranger reports a token that the webhook has neither allowed nor given cause to doubt.
func (f Flow) stranger() bool { return f == Returning || f == New }

// Class keeps apart calls that fail for different reasons, such as kinds of review.
type Class uint8

// Lane is one queue.
type Lane struct {
	Class Class
	Flow  Flow
}

// Each bound has its own error.
var (
	ErrOpen         = errors.New("the circuit is open after repeated failures of the webhook")
	ErrQueueFull    = errors.New("the queue for the webhook is full")
	ErrQueueTimeout = errors.New("no slot at the webhook came free in time")
	ErrRateLimited  = errors.New("the wait for maxPerSecond would pass the deadline")
)

// Request asks for a slot.
type Request struct {
	Lane Lane
	// Ranker, if not nil, says which flow the call belongs in as time passes. It is
	// asked under the gate's lock.
	Ranker func() Flow
	// Service splits a class into parts that fail apart, such as admission paths.
	Service string
	Source  Source
	// Ticket is shared by the attempts at one review. It may be nil.
	Ticket *Ticket

	// Deadline is when the review's first caller gives up, at the latest.
	Deadline time.Time
	// FailsAfter is how long the call may take before it is late, and counts as failed.
	// Zero is the time that the gate has learnt for the class.
	FailsAfter time.Duration
	// Hold is the longest that the holder means to keep the slot.
	Hold time.Duration

	// AwaitsProbe stays in the queue while the circuit is open.
	AwaitsProbe bool
	// Background is a call whose caller already has an answer. All such calls take
	// their turns as one source.
	Background bool
	// Guarded is a review whose failure can skip a policy.
	Guarded bool
	// Aside is a call that others depend on, such as the canary's. Only the ceiling
	// holds it back, and it says nothing of the webhook.
	Aside bool
	// Reserved may take the slot that Settings.Reserve keeps.
	Reserved bool
	// Repeatable is a call that can be made again if this one fails, and Repeat one
	// that is being made again.
	Repeatable, Repeat bool
	// Replica, unless empty, is the only one that the call may go to, even if it is left out.
	// Avoid is one that it goes to only if no other is in service.
	Replica, Avoid string
}

func (r *Request) particular() bool { return r.Replica != "" || r.Avoid != "" }

func (r *Request) flow() Flow {
	if r.Ranker != nil {
		return r.Ranker()
	}
	return r.Lane.Flow
}

// Ticket follows one review through the gate.
type Ticket struct {
	// Callers counts those who wait for the review.
	Callers atomic.Int32
	// HeldUp means that we have cost it time since it was first sent.
	HeldUp atomic.Bool

	sent atomic.Pointer[time.Time]
	// stuck counts its calls that were slow while later ones were answered. known is
	// set if they ranked as Known.
	stuck atomic.Int32
	known atomic.Bool
}

// Sent is when the review first went to the webhook, if it has.
func (t *Ticket) Sent() (time.Time, bool) {
	if sent := t.sent.Load(); sent != nil {
		return *sent, true
	}
	return time.Time{}, false
}

// maxStuck is how many calls for a new review must get stuck to show that the review
// is the cause. For a token that has failed before, one shows it.
const maxStuck = 3

// Hangs reports a review that hangs wherever it is sent. Asking again would only tie up another worker.
func (t *Ticket) Hangs() bool { return t != nil && t.stuck.Load() >= maxStuck }

// Spent reports a review for which only a hedge may ask again. A known user's is
// asked afresh until it Hangs, so that a revocation is heard.
func (t *Ticket) Spent() bool { return t.Hangs() || t.stuck.Load() > 0 && !t.known.Load() }

// Source stands for whoever is behind a call. Zero is nobody in particular.
type Source uint64

// Result is what a finished call says of the webhook.
type Result uint8

// The results.
const (
	// Neutral says nothing.
	Neutral Result = iota
	// Answered is a token's allow, or any other kind's verdict.
	Answered
	// Denied is a token's denial. Anyone can cause one, and so can a webhook's sick backend.
	Denied
	// Failed is no usable reply, Throttled a 429, and Unreachable a failure before the
	// review was sent.
	Failed
	Throttled
	Unreachable
)
