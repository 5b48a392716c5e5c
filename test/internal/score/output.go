package score

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

// Output is what a benchmark's command line says to do with its results.
type Output struct{ json, chart, from string }

// OutputFlags adds the flags for an Output. charted says what the chart shows.
func OutputFlags(charted string) *Output {
	o := new(Output)
	flag.StringVar(&o.json, "json", "", "write the results to this `file`")
	flag.StringVar(&o.chart, "chart", "", "draw "+charted+" in this SVG `file`")
	flag.StringVar(&o.from, "from", "", "run nothing, and report on this `list` of -json files; a later result replaces an earlier one")
	return o
}

// Main measures, or reads earlier results, and reports. It exits with 1 on a miss.
func (o *Output) Main(b *Board, measure func(context.Context) ([]Result, error), draw func(*Board) ([]byte, error)) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if o.from != "" {
		err = b.Read(strings.Split(o.from, ","))
	} else {
		b.Results, err = measure(ctx)
	}
	stop()
	// What was measured before a failure is still worth having.
	b.Print(os.Stdout)
	if o.json != "" && len(b.Results) > 0 {
		err = errors.Join(err, b.Write(o.json))
	}
	if o.chart != "" && err == nil {
		var svg []byte
		if svg, err = draw(b); err == nil {
			err = os.WriteFile(o.chart, svg, 0o644)
		}
	}
	if err := errors.Join(err, b.Misses()); err != nil {
		fmt.Fprintf(os.Stderr, "\nFAIL\n%v\n", err)
		os.Exit(1)
	}
}
