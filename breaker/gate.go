package breaker

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Gate guards one webhook. One lock covers slots, queues and circuits, so that
// every decision sees all three at one instant.
type Gate struct {
	onChange func(Lane, State)

	mu       sync.Mutex
	settings Settings
	classes  []*class
	services map[service]*class
	sources  sources
	replicas []*replica
	retries  retryBudget
	hedges   hedges

	slots map[*Slot]struct{}
	peak  int
	// background is what Background calls hold together.
	background holder
	// started numbers the calls, so that "sent after" needs no clock.
	started uint64
	// nextStall is no later than the moment at which the next call stalls.
	nextStall time.Time
	flows     [FlowCount]flowState
	// pace is nil when calls are not paced.
	pace *rate.Limiter
	// wake looks at the queues again when only time has passed.
	wake *time.Timer
	// recentServices are the named services that have had calls lately.
	recentServices recentPair[*class]
}

// NewGate returns a gate for the classes below n, with one replica whose address
// is empty. onChange hears of each circuit that opens or closes. It runs under
// the gate's lock: it must not block or call back.
func NewGate(n Class, settings Settings, onChange func(Lane, State)) *Gate {
	g := &Gate{
		onChange: onChange, settings: settings, slots: map[*Slot]struct{}{},
		services: map[service]*class{}, sources: newSources(), retries: retryBudget{left: minRetries},
	}
	for id := range n {
		g.classes = append(g.classes, g.newClass(id))
	}
	g.replicas = []*replica{newReplica("", settings)}
	g.setPace()
	return g
}

// Configure changes the limits in place. Slots in use and open circuits carry
// over: after a cut in the cap, no call starts until enough have ended.
func (g *Gate) Configure(settings Settings) {
	g.mu.Lock()
	defer g.mu.Unlock()
	old := g.settings
	g.settings = settings
	if settings.MaxPerSecond != old.MaxPerSecond {
		g.setPace()
	}
	if settings.OpenFor != old.OpenFor {
		for l := range g.lanes() {
			l.circuit.setOpenFor(settings.OpenFor)
		}
	}
	if settings.MaxConcurrent != old.MaxConcurrent || settings.GrowTo != old.GrowTo {
		for _, r := range g.replicas {
			r.resize(settings)
		}
	}
	g.dispatch(time.Now())
}

func (g *Gate) setPace() {
	g.pace = nil
	if perSecond := g.settings.MaxPerSecond; perSecond > 0 {
		// A burst of a twentieth of a second makes up for timers that fire late.
		g.pace = rate.NewLimiter(rate.Limit(perSecond), max(1, int(perSecond/20)))
	}
}

// Acquire waits for a slot. The caller must end it with Done.
func (g *Gate) Acquire(ctx context.Context, req Request) (*Slot, error) {
	w, wait, err := g.enqueue(req)
	if err != nil {
		return nil, err
	}
	for ; wait >= 0; wait = g.expire(w) {
		timer := time.NewTimer(wait)
		select {
		case <-w.decided:
		case <-timer.C:
		case <-ctx.Done():
			g.withdraw(w, ctx.Err())
		}
		timer.Stop()
	}
	return w.slot, w.err
}

// Force takes a slot past every limit, so that calls made while only observing
// still count when enforcing begins. overCap is about MaxConcurrent.
func (g *Gate) Force(req Request) (slot *Slot, overCap bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	g.findStalls(now)
	r := g.choose(&req, now, func(*replica) bool { return true })
	if r == nil {
		r = g.replicas[0]
	}
	r.ceiling.force()
	return g.occupy(g.laneOf(&req), r, req, now), len(r.slots) > g.settings.MaxConcurrent
}

// TryAcquire takes a slot only if its flow has one free now. It is for work that
// is no call, so it neither counts toward MaxPerSecond nor bears on a circuit.
func (g *Gate) TryAcquire(req Request) (*Slot, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	r := g.choose(&req, now, func(r *replica) bool { return r.load() < g.settings.share(req.Lane.Flow) })
	if r == nil || !r.ceiling.take() {
		return nil, false
	}
	return g.occupy(g.laneOf(&req), r, req, now), true
}
