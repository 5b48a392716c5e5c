// Incident replays the incident through a real kube-apiserver and a real
// gunicorn, and judges Breakwater against its targets. It exits with 1 when one
// is missed. The other contenders are measured, not judged.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/score"
)

type options struct {
	scenarios  []scenario
	contenders contender.Names
	parallel   int
}

func main() {
	o := options{scenarios: scenarios(), contenders: contender.Names{contender.Breakwater}}
	flag.Func("scenarios", "a `list` of "+scenarioNames()+"; or chart, for the first three (default all)", func(list string) (err error) {
		o.scenarios, err = chooseScenarios(list)
		return err
	})
	flag.Var(&o.contenders, "contenders", "a `list` of "+contender.All().String()+"; or all")
	flag.IntVar(&o.parallel, "parallel", 4, "runs in a batch; each has its own servers, but they share the CPU, so use 1 for latencies")
	output := score.OutputFlags("the first three scenarios, for all contenders,")
	flag.Parse()
	if flag.NArg() > 0 || o.parallel < 1 {
		fmt.Fprintln(os.Stderr, "incident takes only flags, and -parallel is at least 1; see -h")
		os.Exit(2)
	}
	output.Main(newBoard(), func(ctx context.Context) ([]score.Result, error) { return runAll(ctx, o) }, drawChart)
}
