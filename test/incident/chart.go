package main

import (
	"fmt"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/score"
)

// The chart is a grid of panels, a row for each scenario, in pixels.
const (
	margin      = score.Margin
	titleHeight = 66
	namesWidth  = 84
	panelWidth  = 256
	barsWidth   = 176
	rowHeight   = 156
	barPitch    = 21
	barHeight   = 15

	chartWidth  = 2*margin + namesWidth + 3*panelWidth
	chartHeight = titleHeight + chartedScenarios*rowHeight + 8
)

func drawChart(b *score.Board) ([]byte, error) {
	c := score.NewCanvas(chartWidth, chartHeight, "The incident, through a real kube-apiserver", fmt.Sprintf(
		"Each second: %d node requests, %d bad tokens and %d new logins, with a webhook of 13 workers.", nodes, badPerSecond, loginsPerSecond))

	for i, s := range b.Scenarios[:chartedScenarios] {
		top := titleHeight + i*rowHeight
		var row []score.Result
		for j, name := range contender.All() {
			r, ok := b.Find(s, name)
			if !ok {
				return nil, fmt.Errorf("the chart needs %s for %s; run with -scenarios=chart -contenders=all", name.Title(), s.Name)
			}
			row = append(row, r)
			c.Text(margin, barTop(top, j)+12, 12, score.Ink, name == contender.Breakwater, name.Title())
		}
		c.Rect(margin, top, chartWidth-2*margin, 1, score.Rule)
		c.Text(margin, top+24, 14, score.Ink, true, s.Name+": "+s.Story)
		logins := loginsInTheEnd
		if s.Judges(recovery) {
			logins = recovery
		}
		for j, m := range []score.Measure{nodeSuccess, logins, peakCalls} {
			panel(c, margin+namesWidth+j*panelWidth, top, m, row)
		}
	}
	return c.SVG(), nil
}

// panel draws one measure's bars. Each starts at zero and carries its figure.
func panel(c *score.Canvas, left, top int, m score.Measure, row []score.Result) {
	heading, full := m.Label, 100.0
	if m.Unit != score.Passed {
		heading, full = heading+" (less is better)", 1
		for _, r := range row {
			full = max(full, barValue(r, m))
		}
	}
	c.Text(left, top+46, 11, score.Faint, false, heading)
	for i, r := range row {
		c.Bar(left, barTop(top, i), int(barsWidth*barValue(r, m)/full), barHeight, r.Contender, r.Figures.Format(m))
	}
}

// barValue draws a recovery that never came as the time we waited for it.
func barValue(r score.Result, m score.Measure) float64 {
	value, ok := r.Figures[m]
	if !ok && m == recovery {
		return recoveryLimit.Seconds()
	}
	return value
}

func barTop(rowTop, index int) int { return rowTop + 56 + index*barPitch }
