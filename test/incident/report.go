package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/breakwater/breakwater/test/internal/contender"
)

type result struct {
	Scenario  string         `json:"scenario"`
	Contender contender.Name `json:"contender"`
	Figures   figures        `json:"figures"`
	// Outcomes counts Breakwater's replies by "flow/outcome".
	Outcomes map[string]int `json:"outcomes,omitempty"`
}

type results []result

func readResults(files []string) (results, error) {
	var all results
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		var some results
		if err := json.Unmarshal(data, &some); err != nil {
			return nil, fmt.Errorf("%s is not the output of -json: %w", file, err)
		}
		all = append(all, some...)
	}
	return all, nil
}

func (rs results) write(file string) error {
	data, err := json.MarshalIndent(rs, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(file, append(data, '\n'), 0o644)
}

// find returns the latest result of a trial.
func (rs results) find(s scenario, c contender.Name) (result, bool) {
	for _, r := range slices.Backward(rs) {
		if r.Scenario == s.name && r.Contender == c {
			return r, true
		}
	}
	return result{}, false
}

// print writes a table for each scenario, with a column for each contender.
func (rs results) print(out io.Writer) {
	for _, s := range scenarios() {
		var columns results
		header := []string{""}
		for _, c := range contender.All() {
			if r, ok := rs.find(s, c); ok {
				columns, header = append(columns, r), append(header, c.Title())
			}
		}
		if len(columns) == 0 {
			continue
		}
		ours, judged := rs.find(s, contender.Breakwater)
		if judged {
			header = append(header, "Target")
		}
		fmt.Fprintf(out, "\n%s: %s\n", s.name, s.story)
		table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
		fmt.Fprintln(table, strings.Join(header, "\t"))
		for _, row := range rows() {
			if !s.shows(row.measure, columns) {
				continue
			}
			cells := []string{"  " + row.label}
			for _, r := range columns {
				cells = append(cells, r.Figures.format(row.measure))
			}
			if judged {
				cells = append(cells, s.verdicts(row.measure, ours.Figures))
			}
			fmt.Fprintln(table, strings.Join(cells, "\t"))
		}
		_ = table.Flush()
	}
}

func (s scenario) shows(m measure, columns results) bool {
	return slices.ContainsFunc(s.targets, func(t target) bool { return t.measure == m }) ||
		slices.ContainsFunc(columns, func(r result) bool { _, ok := r.Figures[m]; return ok })
}

func (s scenario) verdicts(m measure, f figures) string {
	var verdicts []string
	for _, t := range s.targets {
		switch {
		case t.measure != m:
		case t.metBy(f):
			verdicts = append(verdicts, t.String()+": met")
		default:
			verdicts = append(verdicts, t.String()+": MISSED")
		}
	}
	return strings.Join(verdicts, "; ")
}

// misses is nil when Breakwater met every target of the scenarios it ran.
func (rs results) misses() error {
	var errs []error
	for _, s := range scenarios() {
		r, ran := rs.find(s, contender.Breakwater)
		for _, t := range s.targets {
			if ran && t.comparison != hopedAtMost && !t.metBy(r.Figures) {
				errs = append(errs, fmt.Errorf("%s: %s: %s, but the target is %s", s.name, t.measure.row().label, r.Figures.format(t.measure), t))
			}
		}
	}
	return errors.Join(errs...)
}
