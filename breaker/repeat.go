package breaker

import "time"

const (
	// Each answer earns two repeats, which is enough when every other call fails.
	creditPerAnswer = 2
	// maxCredit lets one restart of the webhook cut off a good many calls, and
	// firstCredit is what a webhook has before its first answer.
	maxCredit   = 50
	firstCredit = 10
)

// credit is the one budget for retries and hedges. In an outage it is soon spent, so
// the load is not multiplied.
type credit struct {
	left    int
	spentAt time.Time
}

func (c *credit) earn() { c.left = min(c.left+creditPerAnswer, maxCredit) }

// takeRetry grants one a second even with no credit, or a quiet webhook would never earn any.
func (s *state) takeRetry(now time.Time) bool {
	if s.credit.left == 0 && now.Sub(s.credit.spentAt) < time.Second || !s.has(ruleRetry) {
		return false
	}
	s.credit = credit{max(0, s.credit.left-1), now}
	return true
}

// takeHedge grants a second call beside a slow one, if that one alone seems to be at
// fault and the webhook has room. A hedge on a busy webhook turns a slow day into an outage.
func (s *state) takeHedge(slot *Slot, moved bool, now time.Time) bool {
	c := &s.classes[slot.Lane.Class]
	s.mark(slot, now)
	// With no other traffic, nothing could have overtaken it.
	alone := !slot.Repeat && slot.number == s.started && slot.beside <= 1 && (c.samples > 0 || moved || s.inService() > 1)
	junk := slot.Lane.Flow == Doubtful || slot.Lane.Flow.stranger() && c.flooded
	if !slot.slow || !slot.judged && !alone || junk || s.anyWaiting() || len(slot.replica.out) > max(s.Start, s.Most/2) || s.credit.left == 0 || slot.service.state() != Closed || !s.has(ruleHedge) {
		return false
	}
	s.credit = credit{s.credit.left - 1, now}
	return true
}
