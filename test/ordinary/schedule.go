package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/score"
	"github.com/breakwater/breakwater/test/internal/tools"
)

const (
	// alone is how many requests a second the trials that run together may send:
	// what two cores serve with no queue. A row of this rate has the machine.
	alone = 500
	// settling lets kube-apiserver finish with one heavy trial before the next.
	settling = 500 * time.Millisecond
)

// runAll plays every trial through one kube-apiserver. All the webhooks and
// proxies start first, since kube-apiserver must be told where they are.
func runAll(ctx context.Context, o options) ([]score.Result, error) {
	dir, err := os.MkdirTemp("", "ordinary-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)

	ca := certs.NewCA("ordinary")
	var trials []*trial
	var results []score.Result
	for _, r := range o.rows {
		for _, name := range r.Contenders(o.contenders) {
			if !slices.Contains(r.layout.contenders(), name) {
				continue
			}
			t := &trial{row: r, contender: name, id: fmt.Sprint("t", len(trials)), quick: o.quick}
			defer t.stop()
			if err := t.start(ctx, dir, ca); err != nil {
				results = append(results, score.Result{Scenario: r.Name, Contender: name, Error: err.Error()})
			} else {
				trials = append(trials, t)
			}
		}
	}
	if len(trials)+len(results) == 0 {
		return nil, errors.New("none of the chosen rows has a chosen contender")
	}
	c, err := startCluster(ctx, dir, ca, trials)
	if err != nil {
		return results, err
	}
	defer c.stop()
	return append(results, schedule(ctx, c, trials)...), ctx.Err()
}

// schedule runs the heavy trials one by one, then as many of the light ones at
// once as fit, starting with the long ones.
func schedule(ctx context.Context, c *cluster, trials []*trial) []score.Result {
	slices.SortStableFunc(trials, func(a, b *trial) int { return cmp.Compare(a.order(), b.order()) })
	began := time.Now()
	machine := semaphore.NewWeighted(alone)
	results := make([]score.Result, len(trials))
	var running sync.WaitGroup
	for i, t := range trials {
		if machine.Acquire(ctx, t.rate) != nil {
			break
		}
		fmt.Fprintf(os.Stderr, "%4.0f s  %s, %s\n", time.Since(began).Seconds(), t.Name, t.contender.Title())
		running.Go(func() {
			defer machine.Release(t.rate)
			if result := t.run(ctx, c); ctx.Err() == nil {
				results[i] = result
			}
			if t.rate == alone {
				tools.SleepUntil(ctx, time.Now().Add(settling))
			}
		})
	}
	running.Wait()
	return slices.DeleteFunc(results, func(r score.Result) bool { return r.Scenario == "" })
}

func (t *trial) order() int {
	switch {
	case t.rate == alone:
		return 0
	case t.long:
		return 1
	default:
		return 2
	}
}
