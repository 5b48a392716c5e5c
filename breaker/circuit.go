package breaker

import (
	"errors"
	"time"

	"github.com/sony/gobreaker/v2"
)

// State is a circuit's state.
type State uint8

// The states.
const (
	Closed State = iota
	HalfOpen
	Open
)

func (s State) String() string { return [...]string{"closed", "half-open", "open"}[s] }

// What we tell gobreaker, besides nil for a success.
var (
	errFailed   = errors.New("failed")
	errExcluded = errors.New("says nothing of the webhook")
)

// circuit is a gobreaker, which holds its state and grants or refuses each call.
// A gobreaker can be neither closed by hand nor given new settings, so both
// replace it. Results still owed to the old one then no longer count.
type circuit struct {
	breaker *gobreaker.TwoStepCircuitBreaker[struct{}]
	openFor time.Duration
	trips   func(failuresInARow int) bool
}

func (c *circuit) start(openFor time.Duration, trips func(int) bool) {
	c.openFor, c.trips = openFor, trips
	c.close()
}

func (c *circuit) close() {
	c.breaker = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     c.openFor,
		ReadyToTrip: func(n gobreaker.Counts) bool { return c.trips(int(n.ConsecutiveFailures)) },
		IsExcluded:  func(err error) bool { return errors.Is(err, errExcluded) },
	})
}

// setOpenFor hands the failure that opened the old breaker, if any, on to the new.
func (c *circuit) setOpenFor(openFor time.Duration) {
	was, trips := c.state(), c.trips
	c.start(openFor, func(int) bool { return true })
	if was != Closed {
		done, _ := c.breaker.Allow() // a new breaker is closed
		done(errFailed)
	}
	c.trips = trips
}

func (c *circuit) state() State {
	switch c.breaker.State() {
	case gobreaker.StateOpen:
		return Open
	case gobreaker.StateHalfOpen:
		return HalfOpen
	default:
		return Closed
	}
}

// probing reports that the one call which a half-open circuit grants is out.
func (c *circuit) probing() bool {
	counts := c.breaker.Counts()
	return c.state() == HalfOpen && counts.Requests > counts.TotalExclusions
}
