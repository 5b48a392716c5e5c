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
	// Without is a rule to leave out. Only a simulation sets it.
	Without Rule
	// MaxConcurrent is where each replica's working limit starts.
	MaxConcurrent int
	// MaxQueue bounds each lane's queue.
	MaxQueue int
	// MaxPerSecond is zero when calls are not paced.
	MaxPerSecond float64
	Failures     int
	OpenFor      time.Duration
	// GrowTo is how far the limit may rise. Up to MaxConcurrent, it means no growth.
	GrowTo int
	// ForgiveErrors keeps errors that come back fast from opening a circuit.
	ForgiveErrors bool
	// Reserve keeps one slot at each replica for requests that are Reserved.
	Reserve bool
	// MayHangUp lets calls that hang be ended early, once they would fill GrowTo.
	MayHangUp bool
}

// most is the number of calls that a replica never has more of.
func (s Settings) most() int { return max(s.MaxConcurrent, s.GrowTo) }

func (s Settings) grows() bool { return s.GrowTo > s.MaxConcurrent }

// headroom is the number of slots that a flow leaves for those above it.
func (s Settings) headroom(flow Flow) int { return int(flow) * max(1, s.MaxConcurrent/10) }

// share is the number of slots in use at which a flow that has earned nothing
// stops starting calls.
func (s Settings) share(flow Flow) int { return max(1, s.MaxConcurrent-s.headroom(flow)) }

// Request asks for a slot.
type Request struct {
	Lane Lane
	// MaxWait bounds the wait for a slot; Budget bounds that and the wait for
	// MaxPerSecond together.
	MaxWait, Budget time.Duration
	// Hold is the longest that the holder means to keep the slot.
	Hold time.Duration
	// Callers counts those who wait for the call. It may be nil.
	Callers *atomic.Int32

	// Service splits a class into parts that fail apart, such as admission paths.
	Service string
	Source  Source
	// Patient lets the wait go past MaxWait while the lane is moving, and has it wait
	// for the result of a probe rather than fail at once.
	Patient bool
	// Background is a call that nobody waits for. Such calls share half of the slots.
	Background bool
	// Reserved may take the slot that Settings.Reserve keeps.
	Reserved bool
	// Repeatable is a call that can be made again if this one fails, and Repeat one
	// that is being made again.
	Repeatable, Repeat bool
	// Login is a token's review. Only its allow shows that a replica does not deny everyone.
	Login bool
	// Hedge is a Repeat that Slot.TakeHedge has granted.
	Hedge bool
	// Ranker, if not nil, may change the flow while the call waits.
	Ranker Ranker
	// Placement says where the call may go, relative to Replica.
	Placement Placement
	Replica   string
}

// Ranker says which flow a waiting call belongs in now. It is asked under the
// gate's lock. It is an interface so that Request stays comparable.
type Ranker interface{ Flow() Flow }

// Source stands for whoever is behind a call. Zero is nobody in particular.
type Source uint64

// Placement restricts the choice of a replica.
type Placement uint8

// The placements.
const (
	Anywhere Placement = iota
	// At is that replica, even if it is left out.
	At
	// Elsewhere is any other replica that is in service.
	Elsewhere
	// RatherElsewhere is any other replica, or that one if it is alone.
	RatherElsewhere
)
