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

// circuit is a gobreaker with two additions: a late allow closes it, and in an
// outage it is probed at the outage's pace instead of one call at a time.
type circuit struct {
	breaker *gobreaker.TwoStepCircuitBreaker[struct{}]
	// tripped holds from the first opening to the next closing.
	tripped   bool
	trippedAt time.Time
	lastProbe time.Time
	// invited grants one probe at once: another flow has seen an outage end.
	invited bool
	// unjudged counts the calls in flight that have not yet passed or failed.
	unjudged int
}

// arm replaces the gobreaker, whose settings and state cannot be set. Results
// still owed to the old one no longer count.
func (c *circuit) arm(s Settings) {
	c.breaker = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     s.OpenFor,
		ReadyToTrip: func(n gobreaker.Counts) bool { return c.tripped || int(n.ConsecutiveFailures) >= s.Failures },
		IsExcluded:  func(err error) bool { return errors.Is(err, errExcluded) },
	})
	if c.tripped {
		done, _ := c.breaker.Allow() // a new breaker is closed
		done(errFailed)
	}
}

func (c *circuit) state() State {
	switch {
	case !c.tripped:
		return Closed
	case c.breaker.State() == gobreaker.StateHalfOpen:
		return HalfOpen
	default:
		return Open
	}
}

// outage follows one class across its flows, to tell a webhook that stalls on
// everything from one that stalls on junk. Each stalled call holds a slot long
// after it has failed, so the calls spent on finding out decide how soon the
// recovery is seen, and whether a slot is free when it comes.
type outage struct {
	// failures counts those since the class's last success.
	failures int
	// stall is how long late calls hold their slots; zero if calls fail fast.
	stall     time.Duration
	nextProbe time.Time
}

func (o *outage) stalled(s Settings) bool { return o.stall > 0 && o.failures >= s.Failures }

// probeGap spreads probes so that the stalled ones leave a slot for new users.
func (o *outage) probeGap(s Settings) time.Duration {
	return max(s.OpenFor/2, o.stall/time.Duration(max(1, s.ceiling(New)-1)))
}

// heldBack keeps a closed lane, in an outage, to one call at a time. If that call
// stalls too, its circuit opens; one success of the class lifts both rules.
func (l *lane) heldBack(s Settings) bool {
	return !l.tripped && l.class.stalled(s) && l.unjudged > 0
}

// probeDue reports whether a tripped lane may send a call.
func (l *lane) probeDue(now time.Time, s Settings) bool {
	switch {
	case l.invited:
		return true
	case l.class.stalled(s):
		// The flows share the pace, but a flood cannot take every turn: known users
		// have every other one, and the rest one in each stall.
		turn := l.class.stall
		if l.Flow == Known {
			turn = min(turn, 2*l.class.probeGap(s))
		}
		starved := now.Sub(l.lastProbe) >= max(turn, s.OpenFor)
		return now.Sub(l.trippedAt) >= s.OpenFor && (starved || !now.Before(l.class.nextProbe))
	default:
		counts := l.breaker.Counts()
		return l.state() == HalfOpen && counts.Requests <= counts.TotalExclusions
	}
}

// admit puts a starting call before the circuit.
func (l *lane) admit(slot *Slot, now time.Time, s Settings) {
	// An error leaves done nil: a probe beyond the one that gobreaker grants.
	slot.done, _ = l.breaker.Allow()
	slot.unjudged = true
	l.unjudged++
	slot.probe, slot.inOutage = l.tripped, l.class.stalled(s)
	if slot.probe || slot.inOutage {
		l.invited, l.lastProbe = false, now
		l.class.nextProbe = now.Add(l.class.probeGap(s))
	}
}

// judge records a call's one result.
func (g *Gate) judge(slot *Slot, result error, now time.Time) {
	l := slot.lane
	slot.unjudged = false
	l.unjudged--
	if slot.done != nil {
		slot.done(result)
	}
	switch {
	case result == nil:
		g.succeeded(l, slot.probe)
	case errors.Is(result, errFailed):
		l.class.failures++
		if !l.tripped && (l.breaker.State() != gobreaker.StateClosed || slot.inOutage && l.class.stalled(g.settings)) {
			l.tripped, l.trippedAt, l.lastProbe, l.invited = true, now, now, false
			l.arm(g.settings)
			for l.waiters.Len() > 0 {
				g.settle(l.next(now), nil, ErrOpen)
			}
			g.onChange(l.Lane, Open)
		}
	}
}

func (g *Gate) succeeded(l *lane, closes bool) {
	if l.class.failures >= g.settings.Failures {
		for _, other := range l.class.lanes {
			other.invited = other.tripped
		}
	}
	l.class.failures = 0
	if closes {
		wasTripped := l.tripped
		l.tripped = false
		l.arm(g.settings)
		if wasTripped {
			g.onChange(l.Lane, Closed)
		}
	}
}
