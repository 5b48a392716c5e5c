package breaker

import "time"

// Address is the replica that the call must go to.
func (slot *Slot) Address() string { return slot.replica.address }

// Done frees the slot. Only the first call has any effect.
func (slot *Slot) Done(result Result) {
	slot.gate.change(func(s *state, now time.Time) { s.finish(slot, result, now) })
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

// Late reports whether the call has counted as failed, for the time that it took.
func (slot *Slot) Late() bool {
	return ask(slot.gate, func(*state) bool { return slot.late })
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
