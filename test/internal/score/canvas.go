package score

import (
	"bytes"
	"fmt"
	"html"
)

// Colour is an SVG fill.
type Colour string

// The charts' colours.
const (
	Ink   Colour = "#1f2328"
	Faint Colour = "#59636e"
	Rule  Colour = "#d8dee4"
	Alarm Colour = "#cf222e"
	// Ours marks Breakwater, and Theirs any other contender.
	Ours   Colour = "#0969da"
	Theirs Colour = "#9aa4af"

	paper Colour = "#ffffff"
)

// Margin is the space at each side of a chart, in pixels.
const Margin = 24

// Canvas is an SVG image being drawn.
type Canvas struct{ svg bytes.Buffer }

// NewCanvas starts an image, with two lines of heading in its top 60 pixels.
func NewCanvas(width, height int, title, subtitle string) *Canvas {
	c := new(Canvas)
	fmt.Fprintf(&c.svg, `<svg xmlns="http://www.w3.org/2000/svg" role="img" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="Helvetica, Arial, sans-serif">`+"\n<title>%[3]s</title>\n", width, height, html.EscapeString(title))
	c.Rect(0, 0, width, height, paper)
	c.Text(Margin, 32, 18, Ink, true, title)
	c.Text(Margin, 52, 12, Faint, false, subtitle)
	return c
}

// Rect fills a rectangle.
func (c *Canvas) Rect(x, y, width, height int, colour Colour) {
	fmt.Fprintf(&c.svg, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", x, y, width, height, colour)
}

// Line joins two points.
func (c *Canvas) Line(x1, y1, x2, y2 int, colour Colour) {
	fmt.Fprintf(&c.svg, `<line x1="%d" y1="%d" x2="%d" y2="%d" stroke="%s"/>`+"\n", x1, y1, x2, y2, colour)
}

// Mark draws a dot that others show through, and that tells its name when pointed at.
func (c *Canvas) Mark(x, y int, colour Colour, name string) {
	fmt.Fprintf(&c.svg, `<circle cx="%d" cy="%d" r="4" fill="%s" fill-opacity="0.6"><title>%s</title></circle>`+"\n", x, y, colour, html.EscapeString(name))
}

// Text writes a line that starts at x and stands on y.
func (c *Canvas) Text(x, y, size int, colour Colour, bold bool, text string) {
	weight := "normal"
	if bold {
		weight = "bold"
	}
	fmt.Fprintf(&c.svg, `<text x="%d" y="%d" font-size="%d" font-weight="%s" fill="%s">%s</text>`+"\n", x, y, size, weight, colour, html.EscapeString(text))
}

// SVG is the finished image.
func (c *Canvas) SVG() []byte { return append(bytes.Clone(c.svg.Bytes()), "</svg>\n"...) }
