package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/score"
)

type trial struct {
	scenario  scenario
	contender contender.Name
	// repeat numbers the runs of a repeated scenario.
	repeat int
}

func runAll(ctx context.Context, o options) ([]score.Result, error) {
	trials := map[pace][]trial{}
	for _, s := range o.scenarios {
		for _, c := range s.Contenders(o.contenders) {
			p := s.pace
			if o.parallel == 1 && p != repeated {
				p = batched
			}
			trials[p] = append(trials[p], trial{scenario: s, contender: c})
		}
	}

	var beside sync.WaitGroup
	var lasting []score.Result
	var lastingErr error
	beside.Go(func() { lasting, lastingErr = runBatches(ctx, trials[long], o.parallel) })
	all, err := runBatches(ctx, trials[batched], o.parallel)
	beside.Wait()
	all = append(all, lasting...)
	if err := errors.Join(err, lastingErr); err != nil {
		return all, err
	}

	measured, err := runBatches(ctx, trials[quiet], o.parallel)
	all = append(all, measured...)
	if err != nil {
		return all, err
	}
	for _, t := range trials[repeated] {
		batch := slices.Repeat([]trial{t}, repeats)
		for i := range batch {
			batch[i].repeat = i
		}
		if measured, err = runBatch(ctx, batch); err != nil {
			return all, err
		}
		all = append(all, worst(measured))
	}
	return all, nil
}

func runBatches(ctx context.Context, trials []trial, size int) (all []score.Result, _ error) {
	for batch := range slices.Chunk(trials, size) {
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
func runBatch(ctx context.Context, batch []trial) ([]score.Result, error) {
	rigs, errs := make([]*rig, len(batch)), make([]error, len(batch))
	var group sync.WaitGroup
	for i, t := range batch {
		if t.repeat == 0 {
			fmt.Fprintf(os.Stderr, "%s, %s: %s\n", t.scenario.Name, t.contender.Title(), t.scenario.Story)
		}
		rigs[i] = &rig{trial: t}
		defer rigs[i].stop()
		group.Go(func() { errs[i] = rigs[i].start(ctx) })
	}
	group.Wait()
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	measured := make([]score.Result, len(batch))
	for i, r := range rigs {
		group.Go(func() { measured[i] = r.run(ctx) })
	}
	group.Wait()
	return measured, ctx.Err()
}

// worst has the worst of each figure, and none that any run lacks.
func worst(runs []score.Result) score.Result {
	w := runs[0]
	w.Figures, w.Outcomes = maps.Clone(w.Figures), map[string]int{}
	for _, run := range runs {
		if run.Error != "" {
			return run
		}
		for m, sofar := range w.Figures {
			switch value, ok := run.Figures[m]; {
			case !ok:
				delete(w.Figures, m)
			case m.Unit == score.Passed:
				w.Figures[m] = min(sofar, value)
			default:
				w.Figures[m] = max(sofar, value)
			}
		}
		for outcome, n := range run.Outcomes {
			w.Outcomes[outcome] += n
		}
	}
	return w
}
