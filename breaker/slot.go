package breaker

import (
	"slices"
	"time"
)

// Slot is one call's place at the webhook.
type Slot struct {
	Request
	// Address is the replica that the call must go to.
	Address string
	// Risked is a Guarded review that is a trial of a sick replica, though another is well.
	Risked bool

	gate    *Gate
	replica *replica
	service *service
	// number is its place among all calls, and beside how many its replica already had.
	number uint64
	beside int
	// limit is its replica's when it was sent.
	limit float64
	sent  time.Time

	// A call is overtaken once a later one at its replica has been answered, slow once it
	// has taken far longer than usual, and late once its review would have failed.
	overtaken, slow, late bool
	// judged is set once its slowness has been held against it or its replica.
	judged      bool
	onLate, end func()
}

func (slot *Slot) unwanted() bool { return slot.Ticket != nil && slot.Ticket.Callers.Load() == 0 }

// Done frees the slot, and reports whether the call has counted as failed for the time
// that it took. Only the first call has any effect.
func (slot *Slot) Done(result Result) (late bool) {
	slot.gate.change(func(s *state, now time.Time) { s.finish(slot, result, now) })
	return slot.late
}

// Watch has the gate call onLate once the call is late, and gives it a way to end the
// call, which may be nil. Both run under the gate's lock, and must not block.
func (slot *Slot) Watch(onLate, end func()) {
	slot.gate.mu.Lock()
	defer slot.gate.mu.Unlock()
	slot.onLate, slot.end = onLate, end
}

// Slow reports whether the call has taken far longer than usual.
func (slot *Slot) Slow() bool {
	return ask(slot.gate, func(*state) bool { return slot.slow })
}

// TakeHedge takes a second call beside this one from the budget, if the rules allow
// it. moved means that it would go on a new connection.
func (slot *Slot) TakeHedge(moved bool) bool {
	return ask(slot.gate, func(s *state) bool { return s.takeHedge(slot, moved, time.Now()) })
}

// Trust says what this call's denial is worth. It is for use after Done.
func (slot *Slot) Trust() Trust {
	return ask(slot.gate, func(s *state) Trust { return s.trust(slot) })
}

// SecondOpinion reports what another replica said of the token that this call's denied.
func (slot *Slot) SecondOpinion(agrees bool) {
	slot.gate.change(func(s *state, now time.Time) { s.secondOpinion(slot, agrees, now) })
}

// takeHedge grants a second call beside a slow one, if that one alone seems to be at
// fault and the webhook has room. A hedge on a busy webhook turns a slow day into an outage.
func (s *state) takeHedge(slot *Slot, moved bool, now time.Time) bool {
	if !slices.Contains(slot.replica.out, slot) {
		return false
	}
	c := &s.classes[slot.Lane.Class]
	s.mark(slot, now)
	// With no other traffic, nothing could have overtaken it.
	alone := now.Sub(slot.sent) >= 2*minSlow && !slot.Repeat && slot.number == s.started && slot.beside <= 1 && (c.samples > 0 || moved || s.inService() > 1)
	junk := slot.flow() == Doubtful || slot.Lane.Flow.stranger() && c.flooded || slot.Ticket.Hangs()
	busy := s.anyWaiting() || len(slot.replica.out) > max(s.Start, s.Most*3/4) || slot.service.state() != Closed
	if !slot.slow || !slot.judged && !alone || junk || busy || s.repeatsHang() || !s.has("hedge") {
		return false
	}
	return s.takeCredit()
}

// repeatsHang reports that repeats hold their share of the workers. A review that hangs
// wherever it is sent holds one more for each, and a small pool has few to lose. But a
// webhook that answers beside many calls that hang has many.
func (s *state) repeatsHang() bool {
	repeats := count(s.out, func(slot *Slot) bool { return slot.Repeat })
	stuck := count(s.out, func(slot *Slot) bool { return !slot.Repeat && slot.judged })
	return repeats > max(0, stuck-2)/2
}
