package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/stats"
)

// row holds one figure for each contender and round. Ratios and differences are
// taken within a round and then summarised, so that drift cancels.
type row struct {
	label   string
	figures map[contender.Name][]float64
	target  *target
}

// target is an upper bound on Breakwater's median, or on its ratio to nginx.
type target struct {
	bound   float64
	onRatio bool
}

func newRow(label string) row { return row{label: label, figures: map[contender.Name][]float64{}} }

func oneFigure(label string, name contender.Name, figure float64) row {
	r := newRow(label)
	r.add(name, figure)
	return r
}

func (r row) add(name contender.Name, figure float64) {
	r.figures[name] = append(r.figures[name], figure)
}

func (r row) withTarget(bound float64) row {
	r.target = &target{bound: bound}
	return r
}

func (r row) withRatioTarget(bound float64) row {
	r.target = &target{bound: bound, onRatio: true}
	return r
}

// less subtracts one contender's figures from everyone's.
func (r row) less(base contender.Name) row {
	out := newRow(r.label)
	for name, figures := range r.figures {
		for i, figure := range figures {
			out.add(name, figure-r.figures[base][i])
		}
	}
	return out
}

// over divides each contender's figures by its own in another row.
func (r row) over(base row, label string) row {
	out := newRow(label)
	for name, figures := range r.figures {
		out.figures[name] = ratios(figures, base.figures[name])
	}
	return out
}

func ratios(above, below []float64) []float64 {
	var out []float64
	for i := range min(len(above), len(below)) {
		out = append(out, above[i]/below[i])
	}
	return out
}

func (r row) toNginx() []float64 {
	return ratios(r.figures[contender.Breakwater], r.figures[contender.Nginx])
}

func (r row) verdict() string {
	if r.target == nil {
		return ""
	}
	judged, text := r.figures[contender.Breakwater], fmt.Sprint("at most ", r.target.bound)
	if r.target.onRatio {
		judged, text = r.toNginx(), text+" × nginx"
	}
	switch {
	case len(judged) == 0:
		return text + ": not measured"
	case stats.Median(judged) <= r.target.bound:
		return text + ": met"
	default:
		return text + ": MISSED"
	}
}

func printTable(out io.Writer, names contender.Names, rows []row) {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, name := range names {
		fmt.Fprint(table, "\t", name.Title())
	}
	fmt.Fprintln(table, "\tBreakwater ÷ nginx\tTarget")
	for _, r := range rows {
		cells := []string{"  " + r.label}
		for _, name := range names {
			cells = append(cells, summary(r.figures[name]))
		}
		fmt.Fprintln(table, strings.Join(append(cells, summary(r.toNginx()), r.verdict()), "\t"))
	}
	_ = table.Flush()
}

func summary(figures []float64) string {
	switch len(figures) {
	case 0:
		return "-"
	case 1:
		return short(figures[0])
	default:
		return fmt.Sprintf("%s (%s-%s)", short(stats.Median(figures)), short(slices.Min(figures)), short(slices.Max(figures)))
	}
}

func short(figure float64) string {
	switch size := math.Abs(figure); {
	case size >= 100 || size == 0:
		return fmt.Sprintf("%.0f", figure)
	case size >= 10:
		return fmt.Sprintf("%.1f", figure)
	default:
		return fmt.Sprintf("%.2f", figure)
	}
}
