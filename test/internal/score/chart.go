package score

import "strings"

// The chart is a grid of panels, in pixels.
const (
	columns     = 3
	titleHeight = 66
	panelWidth  = 300
	panelHead   = 48
	namesWidth  = 108
	barsWidth   = 140
	barPitch    = 20
	barHeight   = 14
)

// Chart draws a panel of bars for each charted figure. Each bar starts at zero.
func Chart(title, subtitle string, scenarios []*Scenario) []byte {
	type panel struct {
		*Scenario
		figure string
	}
	var panels []panel
	bars := 0
	for _, s := range scenarios {
		for _, figure := range s.Charted {
			panels, bars = append(panels, panel{s, figure}), max(bars, len(s.Results))
		}
	}
	height := panelHead + bars*barPitch + 8
	c := NewCanvas(2*Margin+columns*panelWidth, titleHeight+(len(panels)+columns-1)/columns*height, title, subtitle)
	for i, p := range panels {
		c.panel(Margin+i%columns*panelWidth, titleHeight+i/columns*height, p.Scenario, p.figure)
	}
	return c.SVG()
}

func (c *Canvas) panel(left, top int, s *Scenario, figure string) {
	c.Rect(left, top, panelWidth, 1, Rule)
	c.Text(left, top+22, 13, Ink, true, s.Name)
	c.Text(left, top+38, 11, Faint, false, figure)
	full := 1.0
	if strings.HasSuffix(figure, "(%)") {
		full = 100
	}
	for _, r := range s.Results {
		f, _ := r.figure(figure)
		full = max(full, f.Value)
	}
	for i, r := range s.Results {
		f, measured := r.figure(figure)
		y, width, ours := top+panelHead+i*barPitch, max(1, int(barsWidth*f.Value/full)), r.Contender == Breakwater
		colour, label := Theirs, "not measured"
		if ours {
			colour = Ours
		}
		if measured {
			label = short(f.Value)
		}
		c.Text(left, y+11, 12, Ink, ours, r.Contender)
		c.Rect(left+namesWidth, y, width, barHeight, colour)
		c.Text(left+namesWidth+width+6, y+11, 12, Ink, ours, label)
	}
}
