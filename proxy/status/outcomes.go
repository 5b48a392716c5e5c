package status

import (
	"github.com/breakwater/breakwater/proxy/internal/pipeline/family"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

// Outcomes counts reviews by how they ended.
type Outcomes map[event.Outcome]uint64

// Tally adds the outcomes up.
func (o Outcomes) Tally() (sum Tally) {
	for outcome, n := range o {
		sum = sum.Plus(TallyOf(outcome, n))
	}
	return sum
}

// Tally groups outcomes by what they say of the webhook and of Breakwater.
type Tally struct {
	// Passed is the webhook's own answers, less denials.
	Passed uint64 `json:"passed"`
	// Denied is by the webhook, and Refused by a rule.
	Denied  uint64 `json:"denied"`
	Refused uint64 `json:"refused"`
	Stale   uint64 `json:"stale"`
	// Failed is the webhook's doing, or outlasted its caller. Shed is ours.
	Failed uint64 `json:"failed"`
	Shed   uint64 `json:"shed"`
	// These are not read, so they are no caller's.
	Cached, Malformed uint64 `json:"-"`
}

// TallyOf is n reviews with one outcome.
func TallyOf(outcome event.Outcome, n uint64) Tally {
	switch outcome {
	case event.Allowed, event.NoOpinion, event.Forwarded:
		return Tally{Passed: n}
	case event.CachedAllow, event.CachedNoOpinion:
		return Tally{Cached: n}
	case event.Denied, event.CachedDenial:
		return Tally{Denied: n}
	case event.Refused:
		return Tally{Refused: n}
	case event.StaleAllow:
		return Tally{Stale: n}
	case event.BadRequest, event.BadMethod, event.SlowBody, event.TooLarge:
		return Tally{Malformed: n}
	}
	switch {
	case outcome.Failed(), outcome == event.CallerLeft:
		return Tally{Failed: n}
	case outcome.Shed():
		return Tally{Shed: n}
	default:
		return Tally{}
	}
}

// Total is the number of reviews.
func (t Tally) Total() uint64 {
	return t.Passed + t.Denied + t.Refused + t.Stale + t.Failed + t.Shed + t.Cached + t.Malformed
}

// Unanswered is the number that got no verdict.
func (t Tally) Unanswered() uint64 { return t.Failed + t.Shed }

// Plus is the sum of two tallies.
func (t Tally) Plus(more Tally) Tally {
	return Tally{
		t.Passed + more.Passed, t.Denied + more.Denied, t.Refused + more.Refused, t.Stale + more.Stale,
		t.Failed + more.Failed, t.Shed + more.Shed, t.Cached + more.Cached, t.Malformed + more.Malformed,
	}
}

// Busiest names who sent the most reviews that missed the cache, busiest first.
// The names come from requests, so they are for the admin socket only.
type Busiest struct {
	Seconds  float64  `json:"seconds"`
	Families []Caller `json:"families"`
	Users    []Caller `json:"users"`
	// Paths are those of admission reviews, and of other kinds that are never cached.
	Paths []Caller `json:"paths"`
}

// Caller is one family, user or path.
type Caller struct {
	// By is set for a family.
	By   family.By `json:"by,omitempty"`
	Name string    `json:"name"`
	Tally
	// Refuse is a rule, in YAML, for a family that has never passed while others do.
	Refuse string `json:"refuse,omitempty"`
}
