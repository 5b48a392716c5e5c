package main

import (
	"context"
	"slices"
	"time"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/score"
)

const (
	// beforeFault is how long all the replicas are healthy under load.
	beforeFault = 2 * time.Second
	// rejoinWithin is how soon a replica that has recovered must get calls again.
	rejoinWithin = 10 * time.Second
)

func replicaRows() []row {
	none, nearlyAll := score.AtMost(failed, 0), score.AtLeast(firstTry, 99)
	rejoins, even := score.AtMost(usedAgain, rejoinWithin.Seconds()), score.AtLeast(leastShare, 25)
	noWorse := score.AtLeast(firstTry, 1).Times(contender.None)
	setting := func(script fakehook.Script) func(*trial, *replica) {
		return func(_ *trial, r *replica) { r.set(script) }
	}
	return []row{{
		Scenario: about("replicas-healthy", "three healthy replicas, 100 ms a call, maxConcurrent: 4", even, score.AtMost(peakCalls, 4), none),
		layout:   listed, maxConcurrent: 4, rate: 50, play: healthyReplicas,
	}, {
		Scenario: about("replica-hangs", "one of three replicas hangs, then recovers", nearlyAll, rejoins),
		layout:   listed, rate: 20, play: oneSick(setting(fakehook.Hung), setting(healthy)),
	}, {
		Scenario: about("replica-refuses", "one of three replicas refuses connections, then recovers", nearlyAll, rejoins),
		layout:   listed, rate: 20, play: oneSick(func(_ *trial, r *replica) { r.stop() }, (*trial).restart),
	}, {
		Scenario: about("replica-500", "one of three replicas answers 500, then recovers", nearlyAll, rejoins),
		layout:   listed, rate: 20, play: oneSick(setting(fakehook.Broken), setting(healthy)),
	}, {
		Scenario: about("replica-denies", "one of three replicas stalls 12 s and denies everyone",
			nearlyAll, score.AtMost(knownFailed, 0), score.AtMost(wronglyIn, 0)),
		layout: listed, settings: []string{"cache: {allowTTL: 1s}"}, rate: 50, play: oneDenies,
	}, {
		Scenario: about("balancer-http1", "three replicas behind a balancer hang in turn, over HTTP/1.1", noWorse),
		layout:   balanced, rate: 20, play: hangInTurn,
	}, {
		Scenario: about("balancer-http2", "three replicas behind a balancer hang in turn, over HTTP/2", noWorse),
		layout:   balanced, http2: true, rate: 20, play: hangInTurn,
	}, {
		Scenario: about("replicas-restart", "three replicas are killed and restarted one at a time, under load", none),
		layout:   listed, rate: 40, play: rollingRestart,
	}, {
		Scenario: about("sidecars", "two sidecars behind a balancer, 40 logins at once, 250 ms each, maxConcurrent: 4", none, even, score.AtMost(peakCalls, 4)),
		layout:   sidecars, maxConcurrent: 4, rate: 80,
		play: func(ctx context.Context, t *trial) score.Figures {
			return t.withLeastShare(burst(40, 250*time.Millisecond, each("user"))(ctx, t))
		},
	}}
}

func (t *trial) withLeastShare(figures score.Figures) score.Figures {
	least := t.calls()
	for _, r := range t.replicas {
		least = min(least, r.reviews.Load())
	}
	figures[leastShare] = 100 * float64(least) / float64(t.calls())
	return figures
}

// healthyReplicas starts with a burst, which presses on the caps.
func healthyReplicas(ctx context.Context, t *trial) score.Figures {
	t.set(taking(100 * time.Millisecond))
	all := slices.Concat(t.atOnce(ctx, 50, each("early")), t.steady(ctx, 50, t.scaled(16*time.Second), each("user")))
	return t.withLeastShare(all.figures(failed))
}

func oneSick(sicken, heal func(*trial, *replica)) play {
	return func(ctx context.Context, t *trial) score.Figures {
		const afterFault = rejoinWithin + time.Second
		sick, fault := t.replicas[0], t.scaled(20*time.Second)
		wait := t.begin(ctx, 20, beforeFault+fault+afterFault, each("user"))
		sleep(ctx, beforeFault)
		sicken(t, sick)
		sleep(ctx, fault)
		heal(t, sick)
		healed, calls := time.Now(), sick.reviews.Load()
		used := harness.Poll(afterFault, func() bool { return sick.reviews.Load() > calls || ctx.Err() != nil })
		after := time.Since(healed)
		figures := wait().figures(firstTry)
		if used {
			figures[usedAgain] = after.Seconds()
		}
		return figures
	}
}

// oneDenies ends by revoking some users. Each who passes although a healthy
// replica has just denied them is let in wrongly.
//
// The sick replica passes its health check, as the incident's webhook would have.
// kube-apiserver keeps an allow for 10 s, so the fault lasts for several of those.
func oneDenies(ctx context.Context, t *trial) score.Figures {
	const known, leavers, span = 60, 5, 32 * time.Second
	regulars := func(i int) request { return each("regular")(i % known) }
	if slices.Concat(t.steady(ctx, known, time.Second, regulars), t.atOnce(ctx, leavers, each("leaver"))).failedPercent() > 0 {
		return score.Figures{}
	}
	stall := func(c fakehook.Call) fakehook.Reply { return c.Deny().After(12 * time.Second) }
	t.replicas[0].set(naming("TokenReview", stall, healthy))
	waitKnown := t.begin(ctx, 30, span, regulars)
	figures := t.steady(ctx, 20, span, each("user")).figures(firstTry)
	figures[knownFailed] = waitKnown().failedPercent()

	var denied tokenSet
	revoking := naming("leaver", denied.noting(fakehook.Call.Deny), healthy)
	for _, r := range t.replicas[1:] {
		r.set(revoking)
	}
	wrong := 0.0
	for i, a := range t.atOnce(ctx, leavers, each("leaver")) {
		if a.ok && denied.has(t.token(each("leaver")(i).user)) {
			wrong++
		}
	}
	if denied.size() > 0 {
		figures[wronglyIn] = wrong
	}
	return figures
}

// hangInTurn hangs each replica, so that it is no matter of luck which one a
// long-lived connection has landed on. Over HTTP/1.1 a connection serves one
// call, as with gunicorn's sync workers.
func hangInTurn(ctx context.Context, t *trial) score.Figures {
	well := healthy
	if !t.http2 {
		well = func(c fakehook.Call) fakehook.Reply { return healthy(c).WithHeader("Connection", "close") }
	}
	t.set(well)
	turn := t.scaled(16 * time.Second)
	wait := t.begin(ctx, 20, beforeFault+3*turn, each("user"))
	sleep(ctx, beforeFault)
	for _, r := range t.replicas {
		r.set(fakehook.Hung)
		sleep(ctx, turn)
		r.set(well)
	}
	return wait().figures(firstTry)
}

func rollingRestart(ctx context.Context, t *trial) score.Figures {
	const down, up = 2 * time.Second, 3 * time.Second
	t.set(taking(100 * time.Millisecond))
	wait := t.begin(ctx, 40, beforeFault+3*(down+up), each("user"))
	sleep(ctx, beforeFault)
	for _, r := range t.replicas {
		r.stop()
		sleep(ctx, down)
		t.restart(r)
		sleep(ctx, up)
	}
	return wait().figures(failed)
}
