package breaker

import (
	"slices"
	"time"
)

// noMore is the wait of a request that has been decided.
const noMore time.Duration = -1

// enqueue queues a request, which may decide it at once, and says how long it may wait.
func (g *Gate) enqueue(req Request) (*waiter, time.Duration, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now, l := time.Now(), g.laneOf(&req)
	g.findStalls(now)
	// A circuit that is not closed queues one call, its next probe, so that busy
	// flows above it cannot keep it open.
	if l.circuit.state() != Closed && !g.awaitsProbe(l, &req) && (l.queue.length > 0 || !g.probeDue(l, req.Source, now)) {
		return nil, 0, ErrOpen
	}
	paceWait := g.paceWait(l.Flow, now)
	if paceWait > 0 && paceWait >= req.Budget {
		return nil, 0, ErrRateLimited
	}
	g.sources.recent.see(req.Source, now)
	if l.class.named {
		g.recentServices.see(l.class, now)
	}
	w := &waiter{request: req, lane: l, arrived: now}
	g.line(w)
	if g.dispatch(now); w.line != nil && (w.lane.queue.length > g.settings.MaxQueue || g.hopeless(w)) {
		g.decide(w, nil, ErrQueueFull)
	}
	if w.line == nil {
		return w, noMore, nil
	}
	w.decided = make(chan struct{})
	wait := req.MaxWait
	if l.queue.congested(now) {
		wait = min(wait, congestedWait)
	}
	return w, max(0, min(wait+paceWait, req.Budget)), nil
}

// awaitsProbe reports whether a request waits for the probe that is out. That is
// soon decided, and a burst after an outage should not be lost to it.
func (g *Gate) awaitsProbe(l *lane, req *Request) bool { return req.Patient && l.circuit.probing() }

// hopeless reports that those ahead of a waiter would take twice its whole budget,
// even if the limit grew as far as it can.
func (g *Gate) hopeless(w *waiter) bool {
	ahead := w.lane.queue.turns.Len() + w.line.waiters.Len()
	rounds := ahead / (g.settings.most() * g.inService())
	return time.Duration(rounds)*w.lane.record.quiet > 2*w.request.Budget
}

// expire fails a waiter whose time is up, unless it is patient and its lane is
// moving. It returns how much longer to wait.
func (g *Gate) expire(w *waiter) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if w.line == nil {
		return noMore
	}
	now, l, req := time.Now(), w.lane, &w.request
	left := req.Budget - now.Sub(w.arrived) - 2*l.record.quiet - minStall
	if req.Patient && left > 0 && l.earns() && now.Sub(l.record.answeredAt) < req.MaxWait && !l.queue.congested(now) {
		return min(left, req.MaxWait)
	}
	if !w.crowding && !req.Repeat {
		l.queue.timedOut(now)
	}
	g.decide(w, nil, ErrQueueTimeout)
	return noMore
}

// withdraw fails a waiter, unless it was decided in the meantime.
func (g *Gate) withdraw(w *waiter, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if w.line != nil {
		g.decide(w, nil, err)
	}
}

func (g *Gate) line(w *waiter) {
	l, flow := w.lane, &g.flows[w.lane.Flow]
	l.queue.add(w)
	if flow.waiting++; l.queue.length == 1 {
		flow.lanes = append(flow.lanes, l)
	}
}

func (g *Gate) unline(w *waiter, hadTurn bool) {
	l, flow := w.lane, &g.flows[w.lane.Flow]
	l.queue.remove(w, hadTurn)
	if flow.waiting--; l.queue.length == 0 {
		flow.lanes = slices.DeleteFunc(flow.lanes, func(other *lane) bool { return other == l })
	}
}

// rerank moves the first waiters of each queue to the flows that they now belong in.
// Those further back are moved when they come to the front.
func (g *Gate) rerank(now time.Time) {
	for flow := range g.flows {
		for _, l := range slices.Clone(g.flows[flow].lanes) {
			for moved := true; moved && l.queue.length > 0; {
				moved = g.move(l.queue.next(now), now)
			}
		}
	}
}

func (g *Gate) move(w *waiter, now time.Time) bool {
	if w.request.Ranker == nil || now.Equal(w.arrived) {
		return false
	}
	flow := w.request.Ranker.Flow()
	if flow == w.lane.Flow {
		return false
	}
	g.unline(w, false)
	w.lane, w.request.Lane.Flow = w.lane.class.lanes[flow], flow
	if g.line(w); w.lane.queue.length > g.settings.MaxQueue {
		g.decide(w, nil, ErrQueueFull)
	}
	return true
}

func (g *Gate) decide(w *waiter, slot *Slot, err error) {
	g.unline(w, slot != nil)
	w.slot, w.err = slot, err
	if w.decided != nil {
		close(w.decided)
	}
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
