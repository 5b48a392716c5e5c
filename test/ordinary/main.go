// Ordinary plays the loads and partial faults of an ordinary day through a real
// kube-apiserver, and judges Breakwater beside no proxy and HAProxy. It exits
// with 1 when a target is missed. The other contenders are measured, not judged.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/score"
)

type options struct {
	rows       []row
	contenders contender.Names
	quick      bool
}

func main() {
	o := options{rows: rows(), contenders: contender.Names{contender.None, contender.HAProxy, contender.Breakwater}}
	flag.Func("rows", "a `list` of rows, of patterns such as 'flaky-*', or of the groups "+groupNames+" (default all)", func(list string) (err error) {
		o.rows, err = chooseRows(list)
		return err
	})
	flag.Var(&o.contenders, "contenders", "a `list` of those to run, in the rows that have them")
	flag.BoolVar(&o.quick, "quick", false, "play a quarter of each long load, for tuning")
	list := flag.Bool("list", false, "list the rows, and run nothing")
	output := score.OutputFlags("the rows that were run")
	flag.Parse()
	if flag.NArg() > 0 || slices.Equal(o.contenders, contender.Names{contender.Nginx}) {
		fmt.Fprintln(os.Stderr, "ordinary takes only flags, and no row has nginx; see -h")
		os.Exit(2)
	}
	if *list {
		for _, r := range o.rows {
			fmt.Printf("%-9s %-20s %s\n", r.group, r.Name, r.Story)
		}
		return
	}
	output.Main(newBoard(), func(ctx context.Context) ([]score.Result, error) { return runAll(ctx, o) }, drawChart)
}

func newBoard() *score.Board {
	b := &score.Board{Measures: measures()}
	for _, r := range rows() {
		b.Scenarios = append(b.Scenarios, r.Scenario)
	}
	return b
}
