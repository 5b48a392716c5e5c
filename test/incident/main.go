// Incident replays the incident through a real kube-apiserver and a real
// gunicorn, and judges Breakwater against its targets. It exits with 1 when one
// is missed. The other contenders are measured, not judged.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/breakwater/breakwater/test/internal/contender"
)

type options struct {
	scenarios  []scenario
	contenders contender.Names
	parallel   int
	from       string
	json       string
	chart      string
}

func main() {
	o := parseFlags()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "incident:", err)
		os.Exit(1)
	}
}

func parseFlags() options {
	o := options{scenarios: scenarios(), contenders: contender.Names{contender.Breakwater}}
	flag.Func("scenarios", "a `list` of "+scenarioNames()+"; or chart, for the first three (default all)", func(list string) (err error) {
		o.scenarios, err = chooseScenarios(list)
		return err
	})
	flag.Var(&o.contenders, "contenders", "a `list` of "+contender.All().String()+"; or all")
	flag.IntVar(&o.parallel, "parallel", 1, "runs at once; each has its own servers, but they share the CPU")
	flag.StringVar(&o.json, "json", "", "write the results to this `file`")
	flag.StringVar(&o.chart, "chart", "", "draw the first three scenarios, for all contenders, in this SVG `file`")
	flag.StringVar(&o.from, "from", "", "run nothing, and report on this `list` of -json files; a later result replaces an earlier one")
	flag.Parse()
	if flag.NArg() > 0 || o.parallel < 1 {
		fmt.Fprintln(os.Stderr, "incident takes only flags, and -parallel is at least 1; see -h")
		os.Exit(2)
	}
	return o
}

func run(ctx context.Context, o options) error {
	var all results
	var err error
	if o.from != "" {
		all, err = readResults(strings.Split(o.from, ","))
	} else {
		all, err = runAll(ctx, o)
	}
	// What was measured before a failure is still worth having.
	all.print(os.Stdout)
	if o.json != "" && len(all) > 0 {
		err = errors.Join(err, all.write(o.json))
	}
	if o.chart != "" && err == nil {
		err = writeChart(o.chart, all)
	}
	return errors.Join(err, all.misses())
}

type trial struct {
	scenario  scenario
	contender contender.Name
}

func runAll(ctx context.Context, o options) (results, error) {
	var trials []trial
	for _, s := range o.scenarios {
		for _, c := range o.contenders {
			trials = append(trials, trial{s, c})
		}
	}
	var all results
	for batch := range slices.Chunk(trials, o.parallel) {
		measured, err := runBatch(ctx, batch)
		if err != nil {
			return all, err
		}
		all = append(all, measured...)
	}
	return all, nil
}

// runBatch starts every server before any load, since a kube-apiserver that is
// starting takes enough CPU to spoil another run's latencies.
func runBatch(ctx context.Context, batch []trial) (results, error) {
	var rigs []*rig
	for _, t := range batch {
		fmt.Fprintf(os.Stderr, "%s, %s: %s\n", t.scenario.name, t.contender.Title(), t.scenario.story)
		r, err := startRig(ctx, t)
		if err != nil {
			return nil, err
		}
		defer r.stop()
		rigs = append(rigs, r)
	}
	measured, errs := make(results, len(batch)), make([]error, len(batch))
	var runs sync.WaitGroup
	for i, r := range rigs {
		runs.Go(func() { measured[i], errs[i] = r.run(ctx) })
	}
	runs.Wait()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return measured, errors.Join(errs...)
}
