package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/kube"
	"github.com/breakwater/breakwater/test/internal/score"
	"github.com/breakwater/breakwater/test/worlds"
)

const (
	// machineRate is the requests a second that two cores serve with no queue.
	machineRate = 500
	// heavyRate gives a trial the machine to itself, since it would disturb others.
	heavyRate = 200
	// settling lets kube-apiserver finish with one heavy trial before the next.
	settling = 500 * time.Millisecond
	// podLimitMiB is the memory limit in the manifests.
	podLimitMiB = 512
	// staleFor is Breakwater's default.
	staleFor = 10 * time.Minute
)

// stage is how a suite plays named worlds.
type stage struct {
	rivals func(worlds.World) []contender.Name
	// charted are the figures to draw, and shown are more for the table.
	charted func(worlds.World) []worlds.Measure
	shown   []worlds.Measure
	// start sets a trial's webhook, proxies and url.
	start func(*rig, *trial) error
}

// play needs a kube-apiserver for each cache TTL, and runs one at a time.
func (st stage) play(ctx context.Context, b *bench) error {
	chosen, err := worlds.Named(b.rows)
	if err != nil {
		return err
	}
	var scenarios []*score.Scenario
	byTTL := map[time.Duration][]*trial{}
	for _, w := range chosen {
		if b.list {
			fmt.Printf("%-30s %s\n", w.Name, w.Story)
			continue
		}
		s, trials := st.plan(b, w)
		scenarios = append(scenarios, s)
		for _, t := range trials {
			byTTL[t.TokenTTL] = append(byTTL[t.TokenTTL], t)
		}
	}
	for ttl, trials := range byTTL {
		if err := withRig(ctx, func(r *rig) error { return st.playTogether(r, trials, ttl) }); err != nil {
			return err
		}
	}
	for _, s := range scenarios {
		b.report(s)
	}
	return nil
}

// plan adds no proxy to the chosen contenders, if a target compares with it.
func (st stage) plan(b *bench, w worlds.World) (s *score.Scenario, trials []*trial) {
	s = &score.Scenario{Name: w.Name, Story: w.Story, Targets: []score.Target{{Figure: peakMemory, Bound: score.AtMost(podLimitMiB / 2)}}}
	none, contenders := contender.Contender{Name: contender.None}, b.among(append(st.rivals(w), contender.Breakwater)...)
	measures := st.charted(w)
	for _, m := range measures {
		s.Charted = append(s.Charted, m.Name)
	}
	for _, t := range w.Targets {
		bound := score.Between(t.Low, t.High)
		if t.OverNoProxy {
			bound.Over = none.Title()
		}
		if t.OverNoProxy && !slices.Contains(contenders, none) {
			contenders = slices.Insert(contenders, 0, none)
		}
		measures, s.Targets = append(measures, t.Measure), append(s.Targets, score.Target{Figure: t.Name, Bound: bound})
	}
	for _, c := range contenders {
		t := &trial{World: w, contender: c, measures: slices.Concat(measures, st.shown), result: s.Of(c.Title())}
		if c.Name == contender.LongTTL {
			t.TokenTTL = worlds.ShortAllowTTL + staleFor
		}
		trials = append(trials, t)
	}
	return s, trials
}

// playTogether starts every webhook and proxy first, since kube-apiserver must be told where they are.
func (st stage) playTogether(r *rig, trials []*trial, tokenTTL time.Duration) error {
	for i, t := range trials {
		t.tag = newTag(i)
		if err := st.start(r, t); err != nil {
			return fmt.Errorf("%s, %s: %w", t.Name, t.contender.Title(), err)
		}
	}
	cluster, err := r.startCluster(trials, tokenTTL)
	if err != nil {
		return err
	}
	schedule(r.ctx, cluster, trials)
	return r.ctx.Err()
}

// schedule runs as many trials at once as the machine can carry, the heaviest first.
func schedule(ctx context.Context, cluster *kube.Cluster, trials []*trial) {
	weights := map[*trial]int64{}
	for _, t := range trials {
		if weights[t] = int64(t.PeakRate()); weights[t] >= heavyRate {
			weights[t] = machineRate
		}
	}
	slices.SortStableFunc(trials, func(a, b *trial) int { return cmp.Compare(weights[b], weights[a]) })
	began, machine := time.Now(), semaphore.NewWeighted(machineRate)
	var running sync.WaitGroup
	defer running.Wait()
	for _, t := range trials {
		if err := machine.Acquire(ctx, weights[t]); err != nil {
			return
		}
		fmt.Fprintf(os.Stderr, "%4.0f s  %s, %s\n", time.Since(began).Seconds(), t.Name, t.contender.Title())
		running.Go(func() {
			defer machine.Release(weights[t])
			if err := t.run(ctx, cluster); err != nil {
				t.result.Error = "the run is void: " + err.Error()
			}
			time.Sleep(settling)
		})
	}
}
