package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
)

// timeline gives the seconds of load before, in and after the outage, and how
// long a review takes in it.
type timeline struct {
	before, outage, after int
	stall                 time.Duration
}

// replay puts the same load on every cluster, and returns when the outage
// ended. The load is open-loop: real callers do not slow down for a webhook.
func replay(ctx context.Context, plan timeline, clusters []*cluster, progress func(second int, phase string)) (time.Time, error) {
	var requests sync.WaitGroup
	defer requests.Wait()
	send := func(who caller, token string) {
		for _, c := range clusters {
			requests.Go(func() { c.review(ctx, who, token) })
		}
	}
	stalled := func(c fakehook.Call) fakehook.Reply { return c.Deny().After(plan.stall) }

	var recovered time.Time
	start, tick := time.Now(), 0
	for _, phase := range []struct {
		name    string
		seconds int
		script  fakehook.Script
	}{{"up", plan.before, healthy}, {"DOWN", plan.outage, stalled}, {"up again", plan.after, healthy}} {
		for _, c := range clusters {
			c.hook.Set(phase.script)
		}
		recovered = time.Now() // The last phase's value stands.
		for range phase.seconds * nodes {
			send(node, nodeToken(tick%nodes))
			if tick%(nodes/badPerSecond) == 0 {
				send(badToken, fmt.Sprint("bad-", tick))
			}
			if tick%(nodes/loginsPerSecond) == 0 {
				send(newLogin, fmt.Sprint("good-user-", tick))
			}
			tick++
			select {
			case <-time.After(time.Until(start.Add(time.Duration(tick) * time.Second / nodes))):
			case <-ctx.Done():
				return time.Time{}, context.Cause(ctx)
			}
			if tick%nodes == 0 {
				progress(tick/nodes, phase.name)
			}
		}
	}
	requests.Wait()
	return recovered, context.Cause(ctx)
}
