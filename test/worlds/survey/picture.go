package main

import (
	"fmt"
	"os"

	"github.com/breakwater/breakwater/test/internal/score"
)

// writePicture places each world by the share of good reviews served with no proxy
// and through Breakwater. A mark above the diagonal is a world that was helped.
func (o options) writePicture(played []outcome) error {
	if o.svg == "" {
		return nil
	}
	const left, top, perPoint, side = 70, 100, 5, 500
	x := func(share float64) int { return left + int(share*perPoint) }
	y := func(share float64) int { return top + side - int(share*perPoint) }
	sum := tally(played, "all", 1)
	c := score.NewCanvas(left+side+40, top+side+60, fmt.Sprintf("Good reviews served in %d worlds", sum.Worlds),
		fmt.Sprintf("Breakwater helps %d (blue) and harms %d (red). The rest are level with no proxy (grey).", sum.Helped, sum.Harmed))
	for share := 0.0; share <= 100; share += 20 {
		c.Line(x(share), y(0), x(share), y(100), score.Rule)
		c.Line(x(0), y(share), x(100), y(share), score.Rule)
		c.Text(x(share)-10, y(0)+18, 12, score.Faint, false, fmt.Sprint(share, "%"))
		c.Text(score.Margin, y(share)+4, 12, score.Faint, false, fmt.Sprint(share, "%"))
	}
	c.Line(x(0), y(0), x(100), y(100), score.Faint)
	c.Text(score.Margin, top-16, 12, score.Ink, true, "Through Breakwater")
	c.Text(x(42), y(0)+40, 12, score.Ink, true, "With no proxy")
	for _, p := range played {
		none, ours, colour := p.scores[0], p.scores[1], score.Theirs
		if ours.Harms(none) {
			colour = score.Alarm
		} else if ours.Helps(none) {
			colour = score.Ours
		}
		c.Mark(x(none.Share()), y(ours.Share()), colour, fmt.Sprintf("%s, seed %d", p.world.Name, p.world.Seed))
	}
	return os.WriteFile(o.svg, c.SVG(), 0o644)
}
