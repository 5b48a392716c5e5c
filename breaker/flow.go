// Package breaker decides whether a call may go to a webhook now: it holds the
// concurrency cap, and a queue and a circuit for each class and flow. It knows
// nothing of HTTP or of what a call carries.
package breaker

import (
	"errors"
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

// Class keeps apart calls that fail for different reasons, such as kinds of review.
type Class uint8

// Lane is one queue and one circuit.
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

// Settings are a Gate's limits.
type Settings struct {
	MaxConcurrent int
	// MaxQueue bounds each lane's queue.
	MaxQueue int
	// MaxPerSecond is zero when calls are not paced.
	MaxPerSecond float64
	Failures     int
	OpenFor      time.Duration
}

// ceiling is the number of slots in use at which a flow stops starting calls.
// The slots above it are kept for the higher flows.
func (s Settings) ceiling(flow Flow) int {
	step := max(1, s.MaxConcurrent/10)
	return max(1, s.MaxConcurrent-int(flow)*step)
}
