// Package soak runs the real breakwater binary under mixed load, webhook faults,
// reloads and purges, with replicas, a peer, an audit file and observe mode. It
// fails if goroutines, descriptors or memory grow, if a reply is wrong, or if a
// token shows in anything the process puts out.
package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/breakwater/breakwater/test/internal/score"
)

const (
	// minRounds gives the judge a warm-up, and two spans to compare.
	minRounds = 6
	// shortestPhase outlasts the deadline and the cache lifetimes.
	shortestPhase = 1500 * time.Millisecond
	longestPhase  = 4 * time.Second
)

// Run repeats one round of every fault. Rounds are alike and each is measured at
// rest, so any growth from one to the next is something that was not let go.
func Run(ctx context.Context, out io.Writer, length time.Duration, rate int, results *score.Scenario) error {
	phases := len(faults())
	if shortest := minRounds * time.Duration(phases) * shortestPhase; length < shortest || rate < 100 || rate > 10_000 {
		return fmt.Errorf("give a -length of at least %v, and a -rate from 100 to 10000", shortest)
	}
	rounds := max(minRounds, int(length/longestPhase)/phases)
	phase := length / time.Duration(rounds*phases)

	found := new(findings)
	r, err := newRig(found)
	if err != nil {
		return err
	}
	defer r.close()
	load := newLoad(r, rate)

	fmt.Fprintf(out, "%d rounds of %d phases, %v each, at up to %d reviews a second.\n\n", rounds, phases, phase.Round(time.Millisecond), rate)
	printHeading(out)
	var samples []sample
	for round := range rounds {
		err := r.playRound(ctx, load, round, phase)
		if err == nil {
			err = r.stillWorks(round)
		}
		var s sample
		if err == nil {
			s, err = r.measureAtRest()
		}
		if err != nil {
			log := r.proxy.Output()
			return errors.Join(found.err(), fmt.Errorf("round %d: %w\nThe log ended with:\n%s", round+1, err, log[max(0, len(log)-4000):]))
		}
		samples = append(samples, s)
		printSample(out, round+1, s)
	}

	metrics, err := r.proxy.ReadMetrics()
	if err != nil {
		return errors.Join(found.err(), err)
	}
	stopped := errors.Join(r.stop(r.proxy), r.stop(r.peer))
	r.done[leastReplicaCalls] = min(r.replicas[0].Calls(), r.replicas[1].Calls(), r.replicas[2].Calls())
	recordGrowth(results, samples)
	recordCoverage(results, metrics, r.done)
	r.search.record(results)
	return errors.Join(stopped, found.err())
}
