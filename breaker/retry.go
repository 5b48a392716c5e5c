package breaker

import "time"

const (
	// minRetries is the budget of a gate with few slots. A larger one has a retry for
	// each slot, since one restart can cut off every call.
	minRetries = 10
	// blip is how long nothing but failures may still be a passing fault.
	blip = 2 * time.Second
)

type retryBudget struct {
	left int
	// failingSince is the first failure since the last answer, or zero.
	failingSince time.Time
}

func (g *Gate) retriesAtMost() int {
	return max(minRetries, g.workingLimit(), g.settings.MaxConcurrent*len(g.replicas))
}

// retriesFor is the part of the budget that a source may use.
func (g *Gate) retriesFor(source Source, now time.Time) int {
	if g.sources.strikes(source, now).demoted() {
		return g.retries.left - g.retriesAtMost()/2
	}
	return g.retries.left
}

// MayRetry reports whether it is worth waiting to call TakeRetry: there is budget
// for the source now, or answers may soon bring some.
func (g *Gate) MayRetry(source Source) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	now, since := time.Now(), g.retries.failingSince
	return g.retriesFor(source, now) > 0 || (since.IsZero() || now.Sub(since) < blip) && !g.sources.strikes(source, now).demoted()
}

// TakeRetry takes one more call for a review from the budget, if it can.
func (g *Gate) TakeRetry(source Source) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.retriesFor(source, time.Now()) <= 0 {
		return false
	}
	g.retries.left--
	return true
}
