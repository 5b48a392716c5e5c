package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/breakwater/breakwater/test/internal/group"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/score"
	"github.com/breakwater/breakwater/test/internal/stats"
	"github.com/breakwater/breakwater/test/internal/tools"
)

const (
	savedAllows = 500_000
	pacedRate   = 500
	// mostDuringSave, in milliseconds, is well under what a user could notice.
	mostDuringSave = 25
	// beforeDraft is counted as part of a save, which may gather its allows before it opens a file.
	beforeDraft = time.Second
	// atRest is the least that is measured before the save.
	atRest = 2 * time.Second
	// longestWatch outlasts awaitSave.
	longestWatch = 7 * time.Minute
)

// reviewsDuringSave sends hits and misses in turn, each timed from when it was due,
// until one of the periodic saves has come and gone.
func (r *rig) reviewsDuringSave(s *score.Scenario) error {
	hook, err := r.startInstantHook(2)
	if err != nil {
		return err
	}
	config := harness.Simple(hook.url(), fmt.Sprintf("cache: {allowTTL: 1h, maxAllows: %d, maxBytes: 1Gi}", 2*savedAllows), "limits: {maxConcurrent: 64}")
	config.State = "dir: state"
	p, err := r.launch(harness.Options{Config: config.YAML()})
	if err != nil {
		return err
	}
	err = inLanes(r.ctx, lanes, savedAllows, func(c *caller, i int) error { return c.expect(p, "/", token{true, i}, "allowed") })
	if err != nil {
		return err
	}
	s.Record("allows held", float64(group.Allows(p)), score.AtLeast(savedAllows))

	// A review that is never sent counts as never answered.
	latencies := slices.Repeat([]float64{math.Inf(1)}, pacedRate*int(longestWatch.Seconds()))
	began, sent := time.Now(), make(chan error, 1)
	sending, stop := context.WithCancel(r.ctx)
	go func() {
		sent <- inLanes(sending, lanes, len(latencies), func(c *caller, i int) error {
			due := began.Add(time.Duration(i) * time.Second / pacedRate)
			time.Sleep(time.Until(due))
			next, outcome := token{true, i}, "cached_allow"
			if i%2 == 1 {
				next, outcome = token{true, savedAllows + i}, "allowed"
			}
			err := c.expect(p, "/", next, outcome)
			latencies[i] = time.Since(due).Seconds() * 1000
			return err
		})
	}()
	tools.SleepUntil(r.ctx, began.Add(atRest+beforeDraft))
	from, to, err := awaitSave(filepath.Join(p.Dir, "state", "allows.tmp"))
	time.Sleep(beforeDraft) // for any reviews that it held up
	stop()
	if err := errors.Join(err, <-sent); err != nil {
		return err
	}

	index := func(at time.Time) int { return min(len(latencies)-1, int(at.Sub(began).Seconds()*pacedRate)) }
	first := index(from.Add(-beforeDraft))
	before, during := latencies[:first], latencies[first:index(to)+1]
	s.Record("the save takes (s)", to.Sub(from).Seconds())
	s.Record("p99 before it (ms)", stats.Percentile(before, 99))
	s.Record("p99 during it (ms)", stats.Percentile(during, 99), score.AtMost(mostDuringSave))
	s.Record("longest during it (ms)", stats.Percentile(during, 100))
	return nil
}

// awaitSave returns when the next save's draft appeared, and when it was gone.
func awaitSave(draft string) (from, to time.Time, err error) {
	for _, exists := range []bool{false, true, false} {
		if !harness.Poll(2*time.Minute, func() bool { _, err := os.Stat(draft); return (err == nil) == exists }) {
			return from, to, fmt.Errorf("no save came and went at %s", draft)
		}
		from, to = to, time.Now()
	}
	return from, to, nil
}
