package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/score"
)

// The chart has a band for each row: words on the left, bars on the right. In pixels.
const (
	titleHeight = 66
	wordsWidth  = 610
	namesWidth  = 84
	barsWidth   = 150
	figureWidth = 70
	barPitch    = 15
	barHeight   = 11
	padding     = 7

	chartWidth = 2*score.Margin + wordsWidth + namesWidth + barsWidth + figureWidth
)

func bandHeight(bars int) int { return max(2, bars)*barPitch + 2*padding }

func drawChart(b *score.Board) ([]byte, error) {
	height := titleHeight
	for _, s := range b.Scenarios {
		if n := len(b.Columns(s)); n > 0 {
			height += bandHeight(n)
		}
	}
	if height == titleHeight {
		return nil, errors.New("there is no result to draw")
	}
	c := score.NewCanvas(chartWidth, height+padding, "An ordinary day, through a real kube-apiserver",
		"Each row shows its first target. Shares are drawn out of 100%, and other figures against the row's largest.")
	top := titleHeight
	for _, s := range b.Scenarios {
		if columns := b.Columns(s); len(columns) > 0 {
			drawBand(c, top, b, s)
			top += bandHeight(len(columns))
		}
	}
	return c.SVG(), nil
}

func drawBand(c *score.Canvas, top int, b *score.Board, s score.Scenario) {
	m, story, columns := s.Targets[0].Measure, b.Story(s), b.Columns(s)
	c.Rect(score.Margin, top, chartWidth-2*score.Margin, 1, score.Rule)
	c.Text(score.Margin, top+padding+12, 12, score.Ink, false, strings.ToUpper(story[:1])+story[1:])
	caption, colour := m.Label+"; the target is "+s.Targets[0].String(), score.Faint
	if missed := b.Missed(s); len(missed) > 0 {
		caption, colour = fmt.Sprintf("%s. Targets missed: %d of %d", caption, len(missed), len(s.Targets)), score.Alarm
	}
	c.Text(score.Margin, top+padding+27, 11, colour, false, caption)

	full := 1.0
	if m.Unit == score.Passed || m.Unit == score.Failed {
		full = 100
	}
	for _, r := range columns {
		full = max(full, r.Figures[m])
	}
	for i, r := range columns {
		x, y := score.Margin+wordsWidth, top+padding+2+i*barPitch
		c.Text(x, y+10, 11, score.Ink, r.Contender == contender.Breakwater, r.Contender.Title())
		value, measured := r.Figures[m]
		if !measured && m.Unit != score.Passed {
			value = full // An empty bar would pass for the best result.
		}
		c.Bar(x+namesWidth, y, int(barsWidth*value/full), barHeight, r.Contender, r.Figures.Format(m))
	}
}
