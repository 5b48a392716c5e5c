package breaker

import (
	"context"
	"sync"
	"sync/atomic"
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
	slots    map[*Slot]struct{}
	peak     int
	flows    [FlowCount]flowState
	// pace is nil when calls are not paced; paceTimer wakes the queue for it.
	pace      *rate.Limiter
	paceTimer *time.Timer
}

// class is the lanes of one Class, and what their results say together.
type class struct {
	lanes [FlowCount]*lane
	outage
}

type lane struct {
	Lane
	class *class
	inUse int
	queue
	circuit
}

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
}

// NewGate returns a gate for the classes below n. onChange hears of each circuit
// that opens or closes. It runs under the gate's lock: it must not block or call back.
func NewGate(n Class, settings Settings, onChange func(Lane, State)) *Gate {
	g := &Gate{onChange: onChange, slots: map[*Slot]struct{}{}}
	for id := range n {
		c := new(class)
		for flow := range FlowCount {
			c.lanes[flow] = &lane{Lane: Lane{id, flow}, class: c}
		}
		g.classes = append(g.classes, c)
	}
	g.Configure(settings)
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
		g.pace = nil
		if settings.MaxPerSecond > 0 {
			// A burst of a twentieth of a second makes up for timers that fire late.
			g.pace = rate.NewLimiter(rate.Limit(settings.MaxPerSecond), max(1, int(settings.MaxPerSecond/20)))
		}
	}
	if settings.Failures != old.Failures || settings.OpenFor != old.OpenFor {
		for _, c := range g.classes {
			for _, l := range c.lanes {
				l.arm(settings)
			}
		}
	}
	g.dispatch(time.Now())
}

// Acquire waits for a slot. The caller must end it with Done.
func (g *Gate) Acquire(ctx context.Context, req Request) (*Slot, error) {
	w, wait, err := g.enqueue(req)
	if err != nil {
		return nil, err
	}
	select {
	case <-w.settled:
		return w.slot, w.err
	default:
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-w.settled:
	case <-timer.C:
		g.withdraw(w, ErrQueueTimeout)
	case <-ctx.Done():
		g.withdraw(w, ctx.Err())
	}
	return w.slot, w.err
}

// Force takes a slot past every limit, so that calls made while only observing
// still count when enforcing begins.
func (g *Gate) Force(req Request) (slot *Slot, overCap bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	slot = g.occupy(g.lane(req.Lane), req, time.Now())
	return slot, len(g.slots) > g.settings.MaxConcurrent
}

func (g *Gate) lane(id Lane) *lane { return g.classes[id.Class].lanes[id.Flow] }

// enqueue queues a request, which may settle it at once, and says how long it may wait.
func (g *Gate) enqueue(req Request) (*waiter, time.Duration, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now, l := time.Now(), g.lane(req.Lane)
	// An open circuit queues one call, its next probe, so that busy flows above
	// it cannot keep it open.
	if l.tripped && (l.waiters.Len() > 0 || !l.probeDue(now, g.settings)) {
		return nil, 0, ErrOpen
	}
	paceWait := g.paceWait(l.Flow, now)
	if paceWait > 0 && paceWait >= req.Budget {
		return nil, 0, ErrRateLimited
	}
	w := &waiter{request: req, lane: l, settled: make(chan struct{})}
	w.place = l.waiters.PushBack(w)
	g.flows[l.Flow].waiting++
	g.dispatch(now)
	if w.place != nil && l.waiters.Len() > g.settings.MaxQueue {
		g.settle(w, nil, ErrQueueFull)
	}
	return w, min(l.patience(now, req.MaxWait)+paceWait, req.Budget), nil
}

// withdraw fails a waiter, unless it was settled in the meantime.
func (g *Gate) withdraw(w *waiter, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if w.place == nil {
		return
	}
	if err == ErrQueueTimeout { //nolint:errorlint // our own sentinel, never wrapped
		w.lane.timedOut(time.Now())
	}
	g.settle(w, nil, err)
}

func (g *Gate) settle(w *waiter, slot *Slot, err error) {
	w.lane.waiters.Remove(w.place)
	g.flows[w.lane.Flow].waiting--
	w.place, w.slot, w.err = nil, slot, err
	close(w.settled)
}

// TryAcquire takes a slot only if its flow has one free now. It is for work that
// is no call, so it neither counts toward MaxPerSecond nor bears on a circuit.
func (g *Gate) TryAcquire(req Request) (*Slot, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.slots) >= g.settings.ceiling(req.Lane.Flow) {
		return nil, false
	}
	return g.occupy(g.lane(req.Lane), req, time.Now()), true
}
