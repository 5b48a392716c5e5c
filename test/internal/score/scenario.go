// Package score holds what the benchmarks measured, judges Breakwater's figures
// against its targets, and reports on both as a table, as JSON and as a chart.
package score

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Breakwater is the contender that targets apply to. Others are only measured.
const Breakwater = "Breakwater"

// Scenario is a load or a fault, and how each contender fared under it.
type Scenario struct {
	Name    string   `json:"name"`
	Story   string   `json:"story"`
	Targets []Target `json:"targets,omitempty"`
	// Charted names the figures to draw.
	Charted []string  `json:"charted,omitempty"`
	Results []*Result `json:"results"`
}

// Result is one contender's run.
type Result struct {
	Contender string   `json:"contender"`
	Figures   []Figure `json:"figures"`
	// Outcomes counts Breakwater's replies by "flow/outcome".
	Outcomes map[string]int `json:"outcomes,omitempty"`
	// Error says why the run is void.
	Error string `json:"error,omitempty"`
}

// Figure is one measurement. Its name ends with its unit.
type Figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	// Rounds are the values that Value is the median of, if there are several.
	Rounds []float64 `json:"rounds,omitempty"`
}

// Of returns a contender's result, and adds an empty one if it has none.
func (s *Scenario) Of(contender string) *Result {
	if s.find(contender) == nil {
		s.Results = append(s.Results, &Result{Contender: contender})
	}
	return s.find(contender)
}

func (s *Scenario) find(contender string) *Result {
	if i := slices.IndexFunc(s.Results, func(r *Result) bool { return r.Contender == contender }); i >= 0 {
		return s.Results[i]
	}
	return nil
}

// Record adds a figure of Breakwater's, and what it must be.
func (s *Scenario) Record(name string, value float64, bounds ...Bound) {
	s.Of(Breakwater).Add(name, value)
	for _, b := range bounds {
		s.Targets = append(s.Targets, Target{name, b})
	}
}

// Add keeps the first figure of each name, and none that is not a finite number.
func (r *Result) Add(name string, value float64, rounds ...float64) {
	if _, has := r.figure(name); !has && !math.IsNaN(value) && !math.IsInf(value, 0) {
		r.Figures = append(r.Figures, Figure{name, value, rounds})
	}
}

func (r *Result) figure(name string) (Figure, bool) {
	if r != nil {
		if i := slices.IndexFunc(r.Figures, func(f Figure) bool { return f.Name == name }); i >= 0 {
			return r.Figures[i], true
		}
	}
	return Figure{}, false
}

func (r *Result) format(name string) string {
	switch f, ok := r.figure(name); {
	case !ok:
		return "-"
	case len(f.Rounds) > 1:
		return fmt.Sprintf("%s (%s-%s)", short(f.Value), short(slices.Min(f.Rounds)), short(slices.Max(f.Rounds)))
	default:
		return short(f.Value)
	}
}

// short keeps three digits, so that one failure among many is never rounded to none.
func short(value float64) string {
	if math.Abs(value) >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

// Misses is nil when no run was void and Breakwater, if it ran, met every target.
func (s *Scenario) Misses() (err error) {
	for _, r := range s.Results {
		if r.Error != "" {
			err = errors.Join(err, fmt.Errorf("%s, %s: %s", s.Name, r.Contender, r.Error))
		}
	}
	for _, t := range s.Targets {
		if ours := s.find(Breakwater); ours != nil && !t.metIn(s) {
			err = errors.Join(err, fmt.Errorf("%s: %s is %s, but the target is %s", s.Name, t.Figure, ours.format(t.Figure), t.Bound))
		}
	}
	return err
}
