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
	// Denied is a healthy reply that earns no room: a token's denial, which anyone can cause.
	Denied
	// Unreachable is a failure before the review was sent.
	Unreachable
)

// fastError is how soon an error must come back to have held no worker.
const fastError = time.Second

// Slot is one call's place at the webhook.
type Slot struct {
	gate    *Gate
	lane    *lane
	replica *replica
	source  *holder
	// holders are all that it counts toward: its lane, class and source, and any groups.
	holders []*holder
	request Request
	// number is its place among all calls.
	number            uint64
	started, stallsAt time.Time
	// underLoad is set if more than MaxConcurrent slots counted as it began.
	underLoad, stallIsRare, unearned, mayBeLost bool

	// These are under the gate's lock. report is nil once the circuit has heard.
	report                  func(error)
	probe, inOutage         bool
	stalled, harmless, late bool
	hangUp                  func()
}

// Replica is the address that the call must go to.
func (s *Slot) Replica() string { return s.replica.address }

// StallsAfter is how long the call may take before it counts as stalled.
func (s *Slot) StallsAfter() time.Duration { return s.stallsAt.Sub(s.started) }

// StallIsRare reports whether its lane's calls were prompt as it began, so that a
// stall would point at the replica, and not at the call.
func (s *Slot) StallIsRare() bool { return s.stallIsRare }

// occupy records a call that has its place under the replica's ceiling.
func (g *Gate) occupy(l *lane, r *replica, req Request, now time.Time) *Slot {
	g.started++
	slot := &Slot{
		gate: g, lane: l, replica: r, source: g.sources.active[req.Source], request: req,
		number: g.started, started: now, stallsAt: now.Add(l.record.stallAfter()),
		underLoad:   r.counted() >= g.settings.MaxConcurrent,
		stallIsRare: l.Flow != Doubtful && (l.record.prompt.mostly() || !l.record.useful.known),
		mayBeLost:   g.losesCalls(r, l),
	}
	if slot.unearned = !l.earns(); slot.unearned {
		r.unearned++
	}
	if slot.source == nil {
		if slot.source = new(holder); req.Source != 0 {
			g.sources.active[req.Source] = slot.source
		}
	}
	slot.holders = []*holder{&l.holder, &l.class.holder, slot.source}
	if req.Background {
		slot.holders = append(slot.holders, &g.background)
	}
	if g.sources.strikes(req.Source, now).demoted() {
		slot.holders = append(slot.holders, &g.sources.allDemoted)
	}
	for _, h := range slot.holders {
		h.held, h.lastSent, h.sentAt = h.held+1, slot.number, now
	}
	if len(g.slots) == 0 || slot.stallsAt.Before(g.nextStall) {
		g.nextStall = slot.stallsAt
	}
	g.slots[slot], r.slots[slot] = struct{}{}, struct{}{}
	g.peak, r.busiest = max(g.peak, len(g.slots)), max(r.busiest, r.counted())
	r.lastSent, r.triedAt, l.trusted = slot.number, now, false
	return slot
}

func (g *Gate) vacate(slot *Slot) {
	r := slot.replica
	delete(g.slots, slot)
	delete(r.slots, slot)
	r.ceiling.release()
	for _, h := range slot.holders {
		if h.held--; slot.stalled {
			h.stalled--
		}
	}
	if slot.source.held == 0 {
		delete(g.sources.active, slot.request.Source)
	}
	if slot.stalled {
		r.stalled--
	}
	if slot.unearned {
		r.unearned--
	}
	if slot.harmless {
		r.harmless--
	}
}

// Late counts the call as a failure now. The slot stays in use: a synchronous
// worker does not stop when its client gives up.
func (s *Slot) Late() {
	g := s.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, held := g.slots[s]; !held || s.late {
		return
	}
	now := time.Now()
	if g.findStalls(now); !s.stalled {
		g.stall(s, now)
	}
	s.late = true
	s.replica.failures++
	s.lane.class.outage.stall = max(s.lane.class.outage.stall, now.Sub(s.started))
	g.judge(s, g.blame(s, now), now)
	g.sources.strike(s, now)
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
	g.findStalls(now)
	g.vacate(s)
	if result != Neutral {
		s.replica.calls++
	}
	switch {
	case s.late:
		s.lane.class.outage.stall, s.lane.class.outage.measured = now.Sub(s.started), true
		if result == Allowed {
			g.sources.failing.Remove(s.request.Source)
			g.recovered(s.lane, true)
		}
	case result == Neutral:
		g.judge(s, errExcluded, now)
	case result == Failed, result == Unreachable:
		g.failed(s, result, now)
	default:
		g.succeeded(s, result, now)
	}
	g.dispatch(now)
}

func (g *Gate) failed(s *Slot, result Result, now time.Time) {
	s.replica.failures++
	if g.retries.failingSince.IsZero() {
		g.retries.failingSince = now
	}
	if result == Unreachable {
		g.troubled(s, ReasonUnreachable, now)
	} else if !s.request.Repeat && g.sources.strikes(s.request.Source, now).count == 0 {
		g.troubled(s, ReasonErrors, now)
	}
	fast := now.Sub(s.started) < fastError
	switch {
	case !fast || !g.settings.ForgiveErrors:
		s.lane.class.outage.stall = 0
		g.judge(s, g.blame(s, now), now)
	case s.probe || s.inOutage:
		// Whatever is wrong now, calls no longer stall, and trying one costs nothing.
		g.judge(s, errExcluded, now)
		g.recovered(s.lane, true)
	default:
		g.judge(s, errExcluded, now)
	}
	g.sources.strike(s, now)
}

func (g *Gate) succeeded(s *Slot, result Result, now time.Time) {
	l := s.lane
	for _, h := range s.holders {
		h.lastAnswered = max(h.lastAnswered, s.number)
	}
	l.class.answered = max(l.class.answered, s.number)
	g.sources.failing.Remove(s.request.Source)
	g.retries = retryBudget{left: min(g.retries.left+1, g.retriesAtMost())}
	if s.request.Hedge && !s.stalled {
		g.hedges.credit = min(g.hedges.credit+4, maxHedges)
	}
	g.answered(s, result)
	g.learn(s, result == Denied, now)

	was := l.circuit.state()
	if g.judge(s, nil, now); was != Closed && l.circuit.state() == Closed {
		g.onChange(l.Lane, Closed)
	}
	g.recovered(l, s.probe)
}
