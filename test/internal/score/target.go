package score

import (
	"fmt"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/test/internal/contender"
)

type comparison string

const (
	atLeast comparison = "at least"
	atMost  comparison = "at most"
	under   comparison = "under"
)

// Target is a bound on one of Breakwater's figures.
type Target struct {
	Measure    Measure
	comparison comparison
	bound      float64
	// rival, unless empty, makes bound a multiple of that contender's figure.
	rival contender.Name
}

// AtLeast is a lower bound.
func AtLeast(m Measure, bound float64) Target { return Target{m, atLeast, bound, ""} }

// AtMost is an upper bound.
func AtMost(m Measure, bound float64) Target { return Target{m, atMost, bound, ""} }

// Under is an upper bound that may not be reached.
func Under(m Measure, bound float64) Target { return Target{m, under, bound, ""} }

// Times makes the bound a multiple of the rival's figure in the same scenario.
func (t Target) Times(rival contender.Name) Target {
	t.rival = rival
	return t
}

func (t Target) metBy(ours, rivals Figures) bool {
	value, measured := ours[t.Measure]
	bound := t.bound
	if t.rival != "" {
		theirs, ok := rivals[t.Measure]
		bound, measured = bound*theirs, measured && ok
	}
	switch t.comparison {
	case atLeast:
		return measured && value >= bound
	case under:
		return measured && value < bound
	default:
		return measured && value <= bound
	}
}

func (t Target) String() string {
	name := strings.Replace(t.rival.Title(), "No proxy", "no proxy", 1)
	switch {
	case t.rival == "":
		return fmt.Sprintf("%s %s", t.comparison, t.Measure.Format(t.bound))
	case t.bound == 1:
		return fmt.Sprintf("%s %s's", t.comparison, name)
	default:
		return fmt.Sprintf("%s %v × %s's", t.comparison, t.bound, name)
	}
}

// Scenario is a load or a fault, and what Breakwater must reach under it.
type Scenario struct {
	Name, Story string
	Targets     []Target
}

// Contenders are the chosen ones, and any rival that Breakwater is judged by.
func (s Scenario) Contenders(chosen contender.Names) contender.Names {
	return slices.DeleteFunc(contender.All(), func(name contender.Name) bool {
		needed := slices.Contains(chosen, contender.Breakwater) &&
			slices.ContainsFunc(s.Targets, func(t Target) bool { return t.rival == name })
		return !needed && !slices.Contains(chosen, name)
	})
}

// Judges reports whether the scenario has a target for m.
func (s Scenario) Judges(m Measure) bool {
	return slices.ContainsFunc(s.Targets, func(t Target) bool { return t.Measure == m })
}
