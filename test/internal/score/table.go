package score

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// Print writes a table with a column for each contender. Under a miss it gives
// Breakwater's own account of the run.
func (s *Scenario) Print(out io.Writer) {
	fmt.Fprintf(out, "\n%s: %s\n", s.Name, s.Story)
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, r := range s.Results {
		fmt.Fprint(table, "\t", r.Contender)
	}
	fmt.Fprintln(table, "\tTarget")
	for _, name := range s.figureNames() {
		fmt.Fprint(table, "  ", name)
		for _, r := range s.Results {
			fmt.Fprint(table, "\t", r.format(name))
		}
		fmt.Fprint(table, "\t", s.judgement(name), "\n")
	}
	_ = table.Flush()

	if ours := s.find(Breakwater); ours != nil && len(ours.Outcomes) > 0 && s.Misses() != nil {
		var counts []string
		for _, outcome := range slices.Sorted(maps.Keys(ours.Outcomes)) {
			counts = append(counts, fmt.Sprint(outcome, " ", ours.Outcomes[outcome]))
		}
		fmt.Fprintln(out, "  Breakwater's outcomes:", strings.Join(counts, ", "))
	}
}

func (s *Scenario) figureNames() (names []string) {
	add := func(name string) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, r := range s.Results {
		for _, f := range r.Figures {
			add(f.Name)
		}
	}
	for _, t := range s.Targets {
		add(t.Figure)
	}
	return names
}

func (s *Scenario) judgement(figure string) string {
	var all []string
	for _, t := range s.Targets {
		switch {
		case t.Figure != figure || s.find(Breakwater) == nil:
		case t.metIn(s):
			all = append(all, t.String()+": met")
		default:
			all = append(all, t.String()+": MISSED")
		}
	}
	return strings.Join(all, "; ")
}
