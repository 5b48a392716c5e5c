package breaker

import (
	"slices"
	"time"
)

const (
	// Each answer earns two repeats, which is enough when every other call fails.
	creditPerAnswer = 2
	// maxCredit lets one restart of the webhook cut off a good many calls, and
	// firstCredit is what a webhook has before its first answer.
	maxCredit   = 50
	firstCredit = 10
)

func (s *state) takeCredit() bool {
	had := s.credit > 0
	s.credit = max(0, s.credit-1)
	return had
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
	repeats := s.count(func(slot *Slot) bool { return slot.Repeat })
	stuck := s.count(func(slot *Slot) bool { return !slot.Repeat && slot.judged })
	return repeats > max(0, stuck-2)/2
}
