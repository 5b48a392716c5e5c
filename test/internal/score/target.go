package score

import (
	"fmt"
	"math"
)

// Target bounds one of Breakwater's figures. One that was not measured is a miss.
type Target struct {
	Figure string `json:"figure"`
	Bound
}

// Bound includes both its ends.
type Bound struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
	// Over, unless empty, is a contender whose own figure is added to High.
	Over string `json:"over,omitempty"`
}

// unbounded stands for infinity, which JSON lacks.
const unbounded = math.MaxFloat64

// Between is a bound whose ends may be infinite.
func Between(low, high float64) Bound {
	return Bound{Low: max(low, -unbounded), High: min(high, unbounded)}
}

// AtLeast is a lower bound.
func AtLeast(low float64) Bound { return Between(low, unbounded) }

// AtMost is an upper bound.
func AtMost(high float64) Bound { return Between(-unbounded, high) }

func (t Target) metIn(s *Scenario) bool {
	ours, measured := s.find(Breakwater).figure(t.Figure)
	if t.Over != "" {
		theirs, ok := s.find(t.Over).figure(t.Figure)
		t.High, measured = t.High+theirs.Value, measured && ok
	}
	return measured && ours.Value >= t.Low && ours.Value <= t.High
}

func (b Bound) String() string {
	switch {
	case b.Over != "":
		return fmt.Sprintf("at most %s over %s", short(b.High), b.Over)
	case b.Low == b.High:
		return short(b.Low)
	case b.High == unbounded:
		return "at least " + short(b.Low)
	case b.Low <= 0:
		return "at most " + short(b.High)
	default:
		return short(b.Low) + " to " + short(b.High)
	}
}
