package score

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/breakwater/breakwater/test/internal/contender"
)

// Result is one contender's run of one scenario.
type Result struct {
	Scenario  string         `json:"scenario"`
	Contender contender.Name `json:"contender"`
	Figures   Figures        `json:"figures"`
	// Outcomes counts Breakwater's replies by "flow/outcome".
	Outcomes map[string]int `json:"outcomes,omitempty"`
	// Quick marks a run that was shorter than its scenario says.
	Quick bool `json:"quick,omitempty"`
	// Error says why the run is void.
	Error string `json:"error,omitempty"`
}

// Board is a benchmark: its measures and scenarios, in the order in which they
// are shown, and the results so far.
type Board struct {
	Measures  []Measure
	Scenarios []Scenario
	Results   []Result
}

// Read adds the results in files that Write made.
func (b *Board) Read(files []string) error {
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		var saved []struct {
			Result
			Figures map[string]float64 `json:"figures"`
		}
		if err := json.Unmarshal(data, &saved); err != nil {
			return fmt.Errorf("%s is not the output of -json: %w", file, err)
		}
		for _, s := range saved {
			if !slices.ContainsFunc(b.Scenarios, func(known Scenario) bool { return known.Name == s.Scenario }) {
				return fmt.Errorf("%s has a result for %q, which this benchmark does not know", file, s.Scenario)
			}
			s.Result.Figures = Figures{}
			for _, m := range b.Measures {
				if value, ok := s.Figures[m.Key]; ok {
					s.Result.Figures[m] = value
				}
			}
			b.Results = append(b.Results, s.Result)
		}
	}
	return nil
}

// Write saves the results as JSON.
func (b *Board) Write(file string) error {
	data, err := json.MarshalIndent(b.Results, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(file, append(data, '\n'), 0o644)
}

// Find returns a contender's latest result in a scenario.
func (b *Board) Find(s Scenario, c contender.Name) (Result, bool) {
	for _, r := range slices.Backward(b.Results) {
		if r.Scenario == s.Name && r.Contender == c {
			return r, true
		}
	}
	return Result{}, false
}

// Columns are the latest results in a scenario, one for each contender that ran.
func (b *Board) Columns(s Scenario) []Result {
	var columns []Result
	for _, c := range contender.All() {
		if r, ok := b.Find(s, c); ok {
			columns = append(columns, r)
		}
	}
	return columns
}

// Story is the scenario's, with a warning if a run of it was cut short.
func (b *Board) Story(s Scenario) string {
	if slices.ContainsFunc(b.Columns(s), func(r Result) bool { return r.Quick }) {
		return s.Story + " (shortened)"
	}
	return s.Story
}

// Missed lists the targets that Breakwater missed, if it ran.
func (b *Board) Missed(s Scenario) []Target {
	ours, ran := b.Find(s, contender.Breakwater)
	return slices.DeleteFunc(slices.Clone(s.Targets), func(t Target) bool {
		rival, _ := b.Find(s, t.rival)
		return !ran || t.metBy(ours.Figures, rival.Figures)
	})
}

// Misses is nil when no run was void and Breakwater met every target.
func (b *Board) Misses() error {
	var errs []error
	for _, s := range b.Scenarios {
		for _, r := range b.Columns(s) {
			if r.Error != "" {
				errs = append(errs, fmt.Errorf("%s, %s: %s", s.Name, r.Contender.Title(), r.Error))
			}
		}
		ours, _ := b.Find(s, contender.Breakwater)
		for _, t := range b.Missed(s) {
			errs = append(errs, fmt.Errorf("%s: %s: %s, but the target is %s", s.Name, t.Measure.Label, ours.Figures.Format(t.Measure), t))
		}
	}
	return errors.Join(errs...)
}

// Print writes a table for each scenario, with a column for each contender.
// Under a miss it gives Breakwater's own account of the run.
func (b *Board) Print(out io.Writer) {
	for _, s := range b.Scenarios {
		columns := b.Columns(s)
		if len(columns) == 0 {
			continue
		}
		ours, judged := b.Find(s, contender.Breakwater)
		header := []string{""}
		for _, r := range columns {
			header = append(header, r.Contender.Title())
		}
		if judged {
			header = append(header, "Target")
		}
		fmt.Fprintf(out, "\n%s: %s\n", s.Name, b.Story(s))
		table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
		fmt.Fprintln(table, strings.Join(header, "\t"))
		for _, m := range b.Measures {
			if !s.Judges(m) && !slices.ContainsFunc(columns, func(r Result) bool { _, ok := r.Figures[m]; return ok }) {
				continue
			}
			cells := []string{"  " + m.Label}
			for _, r := range columns {
				cells = append(cells, r.Figures.Format(m))
			}
			if judged {
				cells = append(cells, b.verdicts(s, m))
			}
			fmt.Fprintln(table, strings.Join(cells, "\t"))
		}
		_ = table.Flush()
		if len(b.Missed(s)) > 0 && len(ours.Outcomes) > 0 {
			var counts []string
			for _, outcome := range slices.Sorted(maps.Keys(ours.Outcomes)) {
				counts = append(counts, fmt.Sprintf("%s %d", outcome, ours.Outcomes[outcome]))
			}
			fmt.Fprintln(out, "  Breakwater's outcomes:", strings.Join(counts, ", "))
		}
	}
}

func (b *Board) verdicts(s Scenario, m Measure) string {
	var verdicts []string
	for _, t := range s.Targets {
		switch {
		case t.Measure != m:
		case slices.Contains(b.Missed(s), t):
			verdicts = append(verdicts, t.String()+": MISSED")
		default:
			verdicts = append(verdicts, t.String()+": met")
		}
	}
	return strings.Join(verdicts, "; ")
}
