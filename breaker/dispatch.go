package breaker

import "time"

// maxPasses is how many calls of other flows may start while a flow waits,
// before it is owed a turn.
const maxPasses = 4

// flowState sums a flow over all classes.
type flowState struct {
	waiting int
	inUse   int
	passes  int
	// turn is the class to try first, so that classes take turns.
	turn int
}

// dispatch starts every waiting call that may start. It runs after each change
// that could let one.
func (g *Gate) dispatch(now time.Time) {
	for l := g.pick(); l != nil; l = g.pick() {
		w := l.next(now)
		if l.tripped && !l.probeDue(now, g.settings) {
			g.settle(w, nil, ErrOpen)
			continue
		}
		if g.pace != nil && !g.pace.AllowN(now, 1) {
			g.wakeForPace(now)
			return
		}
		if len(g.slots) <= g.settings.ceiling(l.Flow)/2 && l.waiters.Len() == 1 {
			l.timeouts = 0 // room to spare and nobody behind: any congestion is over
		}
		slot := g.occupy(l, w.request, now)
		l.admit(slot, now, g.settings)
		g.settle(w, slot, nil)

		for flow := range g.flows {
			if g.flows[flow].waiting > 0 {
				g.flows[flow].passes++
			}
		}
		g.flows[l.Flow].passes, g.flows[l.Flow].turn = 0, int(l.Class)+1
	}
}

// pick returns the lane that the next slot goes to: the one longest owed a turn,
// or else the highest that is under its ceiling.
func (g *Gate) pick() *lane {
	if len(g.slots) >= g.settings.MaxConcurrent {
		return nil
	}
	var starved *lane
	for flow := Returning; flow < FlowCount; flow++ {
		if l := g.ready(flow); l != nil && g.owed(flow) && (starved == nil || g.flows[flow].passes > g.flows[starved.Flow].passes) {
			starved = l
		}
	}
	if starved != nil {
		return starved
	}
	for flow := Known; flow < FlowCount && len(g.slots) < g.settings.ceiling(flow); flow++ {
		if l := g.ready(flow); l != nil {
			return l
		}
	}
	return nil
}

// owed reports whether a starved flow may start a call above its ceiling. The
// lower flows together stay under a ceiling even so: a call that stalls on
// borrowed time must not hold a slot that is kept for known or returning users.
func (g *Gate) owed(flow Flow) bool {
	if g.flows[flow].passes < maxPasses {
		return false
	}
	lower := len(g.slots) - g.flows[Known].inUse
	return lower < g.settings.ceiling(flow) || g.flows[flow].inUse == 0 && lower < g.settings.ceiling(New)
}

// ready returns a lane of the flow that has a call to start.
func (g *Gate) ready(flow Flow) *lane {
	if g.flows[flow].waiting == 0 {
		return nil
	}
	for i := range g.classes {
		l := g.classes[(g.flows[flow].turn+i)%len(g.classes)].lanes[flow]
		if l.waiters.Len() > 0 && !l.heldBack(g.settings) {
			return l
		}
	}
	return nil
}

// paceWait estimates how long MaxPerSecond would hold up a new call. Turns are
// handed out by rank as they come due, never reserved, so a flood cannot book
// the coming seconds ahead of known users.
func (g *Gate) paceWait(flow Flow, now time.Time) time.Duration {
	if g.pace == nil {
		return 0
	}
	turns := 1 - g.pace.TokensAt(now)
	for ahead := Known; ahead <= flow; ahead++ {
		turns += float64(g.flows[ahead].waiting)
	}
	return g.turnsTake(turns)
}

func (g *Gate) turnsTake(turns float64) time.Duration {
	seconds := min(max(0, turns/g.settings.MaxPerSecond), time.Hour.Seconds())
	return time.Duration(seconds * float64(time.Second))
}

func (g *Gate) wakeForPace(now time.Time) {
	wait := g.turnsTake(1-g.pace.TokensAt(now)) + time.Microsecond
	if g.paceTimer != nil {
		g.paceTimer.Reset(wait)
		return
	}
	g.paceTimer = time.AfterFunc(wait, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.dispatch(time.Now())
	})
}
