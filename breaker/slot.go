package breaker

import "time"

// Result is what a finished call says of the webhook.
type Result uint8

// The results.
const (
	// Neutral says nothing.
	Neutral Result = iota
	// Failed is no usable reply.
	Failed
	// Answered is a healthy reply. It comes too late to count after Late.
	Answered
	// Allowed is a healthy reply that counts even after Late: slow is not down.
	Allowed
)

// Slot is one call's place at the webhook.
type Slot struct {
	gate    *Gate
	lane    *lane
	request Request
	started time.Time

	// These are under the gate's lock.
	done     func(error)
	unjudged bool
	probe    bool
	inOutage bool
	late     bool
}

func (g *Gate) occupy(l *lane, req Request, now time.Time) *Slot {
	slot := &Slot{gate: g, lane: l, request: req, started: now}
	g.slots[slot] = struct{}{}
	g.peak = max(g.peak, len(g.slots))
	g.flows[l.Flow].inUse++
	l.inUse++
	return slot
}

// Late counts the call as a failure now. The slot stays in use: a synchronous
// worker does not stop when its client gives up.
func (s *Slot) Late() {
	g := s.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if !s.unjudged {
		return
	}
	now := time.Now()
	s.late = true
	s.lane.class.stall = max(s.lane.class.stall, now.Sub(s.started))
	g.judge(s, errFailed, now)
	g.dispatch(now)
}

// Done frees the slot. Only the first call has any effect.
func (s *Slot) Done(result Result) {
	g := s.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, held := g.slots[s]; !held {
		return
	}
	now := time.Now()
	delete(g.slots, s)
	g.flows[s.lane.Flow].inUse--
	s.lane.inUse--

	switch {
	case s.late:
		s.lane.class.stall = now.Sub(s.started)
		if result == Allowed {
			g.succeeded(s.lane, true)
		}
	case !s.unjudged:
	case result == Neutral:
		g.judge(s, errExcluded, now)
	case result == Failed:
		s.lane.class.stall = 0
		g.judge(s, errFailed, now)
	default:
		g.judge(s, nil, now)
	}
	g.dispatch(now)
}
