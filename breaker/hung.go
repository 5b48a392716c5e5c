package breaker

import "time"

// A webhook that answers promptly beside many stalled calls is not short of workers.
// It loses calls, as a balancer does that has one hung backend.

const (
	// lossy is the share of prompt calls below which a stalled one is worth a hedge.
	lossy = 0.8
	// maxHedges bounds the credit for hedges. With none left, one is tried every hedgeTrial.
	maxHedges  = 32
	hedgeTrial = 3 * time.Second
)

// hedges is the credit for them. Each takes one, and earns four if it is prompt. So
// they go on where they often help, and stop where the review itself is what stalls.
type hedges struct {
	credit int
	lastAt time.Time
}

func (g *Gate) losesCalls(r *replica, l *lane) bool {
	return g.settings.grows() && r.harmless > 2*g.settings.MaxConcurrent && l.earns() && l.record.prompt.value < lossy
}

// MayBeLost reports whether its replica was losing many calls as it began.
func (s *Slot) MayBeLost() bool { return s.mayBeLost }

// TakeHedge reports whether to send this call's review again beside it, although
// there is no other replica to send it to.
func (s *Slot) TakeHedge() bool {
	g := s.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if g.findStalls(now); !s.harmless || g.hedges.credit == 0 && now.Sub(g.hedges.lastAt) < hedgeTrial {
		return false
	}
	g.hedges = hedges{max(0, g.hedges.credit-1), now}
	return true
}

// OnHangUp gives the gate a way to end the call once it is late. hangUp runs under
// the gate's lock, and must only signal.
func (s *Slot) OnHangUp(hangUp func()) {
	s.gate.mu.Lock()
	defer s.gate.mu.Unlock()
	s.hangUp = hangUp
}

// makeRoom ends the oldest call that is late and blocks nobody, if such calls are
// about to fill GrowTo. Each prompt answer pays for one, so an outage pays for none.
func (g *Gate) makeRoom(r *replica) {
	if most := g.settings.most(); !g.settings.MayHangUp || r.harmless < most-most/4 {
		return
	}
	var oldest *Slot
	for slot := range r.slots {
		if slot.late && slot.harmless && slot.hangUp != nil && (oldest == nil || slot.number < oldest.number) {
			oldest = slot
		}
	}
	if oldest != nil {
		oldest.hangUp()
		oldest.hangUp = nil
	}
}
