package breaker

import (
	"slices"
	"time"
)

const (
	// maxPasses is how many calls of other flows may start while a flow waits,
	// before it is owed a turn.
	maxPasses = 4
	// lookAgain is how soon waiters learn that a call has stalled or a probe is due.
	lookAgain = 50 * time.Millisecond
)

// flowState sums a flow over all classes.
type flowState struct {
	waiting int
	// lanes are those that have waiters.
	lanes  []*lane
	passes int
}

// start is a call that may start, and where. With no replica, its circuit refuses it.
type start struct {
	*waiter
	replica *replica
	// beyond marks a probe above the working limit.
	beyond bool
}

// dispatch starts every waiting call that may start. It runs after each change
// that could let one.
func (g *Gate) dispatch(now time.Time) {
	g.findStalls(now)
	wake := lookAgain
	for next, ok := g.pick(now); ok; next, ok = g.pick(now) {
		if next.replica == nil {
			g.decide(next.waiter, nil, ErrOpen)
			continue
		}
		if g.pace != nil && !g.pace.AllowN(now, 1) {
			wake = g.turnsTake(1-g.pace.TokensAt(now)) + time.Microsecond
			break
		}
		if !next.replica.ceiling.take() {
			break
		}
		g.begin(next, now)
	}
	if !slices.ContainsFunc(g.flows[:], func(f flowState) bool { return f.waiting > 0 }) {
		return
	}
	if g.wake != nil {
		g.wake.Reset(wake)
		return
	}
	g.wake = time.AfterFunc(wake, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.dispatch(time.Now())
	})
}

// begin starts a call that has its place under the replica's ceiling.
func (g *Gate) begin(next start, now time.Time) {
	l, r := next.lane, next.replica
	report, err := l.circuit.breaker.Allow()
	if err != nil {
		r.ceiling.release()
		g.decide(next.waiter, nil, ErrOpen)
		return
	}
	if r.counted() <= (r.limit-g.settings.headroom(l.Flow))/2 && l.queue.length == 1 {
		l.queue.timeouts = 0 // room to spare and nobody behind: any congestion is over
	}
	slot := g.occupy(l, r, next.request, now)
	slot.report, slot.probe, slot.inOutage = report, l.circuit.state() != Closed, l.class.outage.total(g.settings)
	l.unjudged++
	if slot.probe || slot.inOutage || next.beyond {
		l.lastProbe, l.class.outage.nextProbe = now, now.Add(g.probeGap(l.class))
	}
	g.decide(next.waiter, slot, nil)

	for flow := range g.flows {
		if g.flows[flow].waiting > 0 {
			g.flows[flow].passes++
		}
	}
	g.flows[l.Flow].passes = 0
}

// pick returns the next call to start: from the flow longest owed a turn, or else
// from the highest that has room.
func (g *Gate) pick(now time.Time) (best start, found bool) {
	g.rerank(now)
	for flow, passes := Returning, maxPasses-1; flow < FlowCount; flow++ {
		if g.flows[flow].passes <= passes {
			continue
		}
		if next, ok := g.pickIn(flow, now, true); ok {
			best, found, passes = next, true, g.flows[flow].passes
		}
	}
	for flow := Known; flow < FlowCount && !found; flow++ {
		best, found = g.pickIn(flow, now, false)
	}
	return best, found
}

// pickIn has a flow's lanes take turns.
func (g *Gate) pickIn(flow Flow, now time.Time, owed bool) (best start, found bool) {
	for _, l := range g.flows[flow].lanes {
		if found && l.lastSent >= best.lane.lastSent {
			continue
		}
		if next, ok := g.pickFrom(l, now, owed); ok {
			best, found = next, true
		}
	}
	return best, found
}

func (g *Gate) pickFrom(l *lane, now time.Time, owed bool) (start, bool) {
	closed := l.circuit.state() == Closed
	// What holds for the whole lane is settled first, since thousands may be waiting.
	if g.heldBack(l) || l.circuit.probing() || closed && !g.fairToServices(l, now) {
		return start{}, false
	}
	for w := range l.queue.inTurn(now) {
		req := &w.request
		if !closed && !g.probeDue(l, req.Source, now) {
			return start{waiter: w}, true
		}
		next := start{waiter: w}
		next.replica = g.choose(req, now, func(r *replica) bool { return g.hasRoom(r, l, req, owed) })
		if next.beyond = next.replica == nil; next.beyond && (!closed || g.mayLookBeyond(l, now)) {
			next.replica = g.choose(req, now, func(r *replica) bool { return g.hasRoomBeyond(r, l) })
		}
		if next.replica != nil && g.fairToSources(l, req, now) && (closed || g.fairToServices(l, now)) {
			return next, true
		}
		if next.replica == nil && req.Placement == Anywhere && !req.Reserved && !l.queue.particular() {
			break // those behind it would find no room either
		}
	}
	return start{}, false
}

// particular reports a queue so short that each waiter is worth a look: one may be
// Reserved, or bound for a replica that is left out.
func (q *queue) particular() bool { return q.turns.Len() <= 8 }
