package main

import (
	"bytes"
	"fmt"
	"html"
	"os"

	"github.com/breakwater/breakwater/test/internal/contender"
)

// The chart is a grid of panels, a row for each scenario, in pixels.
const (
	margin      = 24
	titleHeight = 66
	namesWidth  = 84
	panelWidth  = 256
	barsWidth   = 176
	rowHeight   = 156
	barPitch    = 21
	barHeight   = 15

	chartWidth  = 2*margin + namesWidth + 3*panelWidth
	chartHeight = titleHeight + chartedScenarios*rowHeight + 8

	ink, faint, rule = "#1f2328", "#59636e", "#d8dee4"
	ourBar, theirBar = "#0969da", "#9aa4af"
)

func writeChart(file string, rs results) error {
	svg, err := drawChart(rs)
	if err != nil {
		return err
	}
	return os.WriteFile(file, svg, 0o644)
}

type canvas struct{ bytes.Buffer }

func drawChart(rs results) ([]byte, error) {
	const title = "The incident, through a real kube-apiserver"
	var c canvas
	fmt.Fprintf(&c, `<svg xmlns="http://www.w3.org/2000/svg" role="img" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="Helvetica, Arial, sans-serif">`+"\n<title>%[3]s</title>\n", chartWidth, chartHeight, title)
	c.rect(0, 0, chartWidth, chartHeight, "#ffffff")
	c.text(margin, 32, 18, ink, true, title)
	c.text(margin, 52, 12, faint, false, fmt.Sprintf(
		"Each second: %d node requests, %d bad tokens and %d new logins, with a webhook of 13 workers.", nodes, badPerSecond, loginsPerSecond))

	for i, s := range scenarios()[:chartedScenarios] {
		top := titleHeight + i*rowHeight
		var row results
		for j, name := range contender.All() {
			r, ok := rs.find(s, name)
			if !ok {
				return nil, fmt.Errorf("the chart needs %s for %s; run with -scenarios=chart -contenders=all", name.Title(), s.name)
			}
			row = append(row, r)
			c.text(margin, barTop(top, j)+12, 12, ink, name == contender.Breakwater, name.Title())
		}
		c.rect(margin, top, chartWidth-2*margin, 1, rule)
		c.text(margin, top+24, 14, ink, true, s.name+": "+s.story)
		logins := loginsInTheEnd
		if s.shows(recovery, nil) {
			logins = recovery
		}
		for j, m := range []measure{nodeSuccess, logins, peakCalls} {
			c.panel(margin+namesWidth+j*panelWidth, top, m, row)
		}
	}
	c.WriteString("</svg>\n")
	return c.Bytes(), nil
}

// panel draws one measure's bars. Each starts at zero and carries its figure.
func (c *canvas) panel(left, top int, m measure, row results) {
	heading, full := m.row().label, 100.0
	if m.row().unit != "%" {
		heading, full = heading+" (less is better)", 1
		for _, r := range row {
			full = max(full, barValue(r, m))
		}
	}
	c.text(left, top+46, 11, faint, false, heading)
	for i, r := range row {
		ours, colour := r.Contender == contender.Breakwater, theirBar
		if ours {
			colour = ourBar
		}
		width := max(1, int(barsWidth*barValue(r, m)/full))
		c.rect(left, barTop(top, i), width, barHeight, colour)
		c.text(left+width+6, barTop(top, i)+12, 12, ink, ours, r.Figures.format(m))
	}
}

// barValue draws a recovery that never came as the time we waited for it.
func barValue(r result, m measure) float64 {
	value, ok := r.Figures[m]
	if !ok && m == recovery {
		return recoveryLimit.Seconds()
	}
	return value
}

func barTop(rowTop, index int) int { return rowTop + 56 + index*barPitch }

func (c *canvas) rect(x, y, width, height int, colour string) {
	fmt.Fprintf(c, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", x, y, width, height, colour)
}

func (c *canvas) text(x, y, size int, colour string, bold bool, text string) {
	weight := "normal"
	if bold {
		weight = "bold"
	}
	fmt.Fprintf(c, `<text x="%d" y="%d" font-size="%d" font-weight="%s" fill="%s">%s</text>`+"\n", x, y, size, weight, colour, html.EscapeString(text))
}
