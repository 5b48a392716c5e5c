package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/score"
)

// podLimitMiB is the memory limit in the manifests.
const podLimitMiB = 512

// loadRows have a webhook that answers every good review correctly.
func loadRows() []row {
	none, spared := score.AtMost(failed, 0), score.AtMost(othersFailed, 0)
	const slowPathStory, hogStory = "one admission path takes 20 s and another is instant", "one user sends 150 access reviews a second, 100 ms each, beside kubelets"
	twoPaths := []string{"fast", "slow"}
	return []row{{
		Scenario: about("burst-logins", "1,000 logins at once, 100 ms each", none),
		rate:     alone, play: burst(1000, 100*time.Millisecond, each("user")),
	}, {
		Scenario: about("burst-access", "1,000 access reviews at once, 100 ms each", none),
		kind:     accessReviews, rate: alone, play: burst(1000, 100*time.Millisecond, each("user")),
	}, {
		Scenario: about("burst-creates", "1,000 creates at once by one user, 100 ms each", none),
		kind:     creates, rate: alone, play: burst(1000, 100*time.Millisecond, by("controller")),
	}, {
		Scenario: about("nodes", "5,000 nodes start within 20 s, 100 ms each", score.AtMost(refusals, 0), score.AtMost(allIn, 1.1).Times(contender.None)),
		rate:     alone, play: nodesStart,
	}, {
		Scenario:      about("burst-cap", "600 logins at once, 15 ms each, maxConcurrent: 10", none, score.AtMost(peakCalls, 10)),
		maxConcurrent: 10, rate: alone, play: burst(600, 15*time.Millisecond, each("user")),
	}, {
		Scenario:      about("steady-cap", "27 logins a second, 100 ms each, maxConcurrent: 4", none, score.AtMost(peakCalls, 4)),
		maxConcurrent: 4, rate: 27, play: steadyLogins(27, 40*time.Second, func() fakehook.Script { return taking(100 * time.Millisecond) }),
	}, {
		Scenario: about("slow-path", slowPathStory, spared),
		kind:     creates, paths: twoPaths, timeout: 30 * time.Second, rate: 30, play: slowPath,
	}, {
		Scenario: about("slow-path-cap", slowPathStory+", maxConcurrent: 8", spared, score.AtMost(peakCalls, 8)),
		kind:     creates, paths: twoPaths, timeout: 30 * time.Second, maxConcurrent: 8, rate: 30, play: slowPath,
	}, {
		Scenario: about("hog", hogStory, spared),
		kind:     accessReviews, rate: 160, play: hog,
	}, {
		Scenario: about("hog-cap", hogStory+", maxConcurrent: 8", spared, score.AtMost(peakCalls, 8)),
		kind:     accessReviews, maxConcurrent: 8, rate: 160, play: hog,
	}, {
		Scenario: about("short-authorizer", "an allow takes 2.5 s, under an authorizer time-out of 3 s", none),
		kind:     accessReviews, timeout: 3 * time.Second, failurePolicy: "Deny", rate: 1,
		play: func(ctx context.Context, t *trial) score.Figures {
			t.set(taking(2500 * time.Millisecond))
			return t.steady(ctx, 1, 5*time.Second, each("user")).figures(failed)
		},
	}, {
		Scenario: about("stalls-observe", "300 tokens a second stall for 30 s, in observe mode", spared, score.AtMost(peakMemory, podLimitMiB/2)),
		settings: []string{observe}, rate: alone, play: stallingTokens,
	}}
}

const observe = "mode: observe"

func burst(n int, latency time.Duration, next requests) play {
	return func(ctx context.Context, t *trial) score.Figures {
		t.set(taking(latency))
		return t.atOnce(ctx, n, next).figures(failed)
	}
}

// steadyLogins makes a script for each trial, since a script may keep count.
func steadyLogins(perSecond int, span time.Duration, script func() fakehook.Script) play {
	return func(ctx context.Context, t *trial) score.Figures {
		t.set(script())
		return t.steady(ctx, perSecond, t.scaled(span), each("user")).figures(failed)
	}
}

// nodesStart has each node try again a second after a 401, for three times as
// long as the start should take.
func nodesStart(ctx context.Context, t *trial) score.Figures {
	const perSecond = 250
	t.set(taking(100 * time.Millisecond))
	span, start := t.scaled(20*time.Second), time.Now()
	ctx, cancel := context.WithTimeout(ctx, 3*span)
	defer cancel()
	var refused atomic.Int64
	all := spread(ctx, int(perSecond*span.Seconds()), span, func(i int) bool {
		failures, passed := t.persist(ctx, each("node")(i), time.Second)
		refused.Add(int64(failures))
		return passed
	})
	figures := score.Figures{refusals: float64(refused.Load())}
	if all.failedPercent() == 0 {
		figures[allIn] = time.Since(start).Seconds()
	}
	return figures
}

// slowPath has one user on both paths, so that only the path tells them apart.
func slowPath(ctx context.Context, t *trial) score.Figures {
	t.set(func(c fakehook.Call) fakehook.Reply {
		if c.URL.Path == "/slow" {
			return c.Admit(true).After(20 * time.Second)
		}
		return c.Admit(true)
	})
	span := t.scaled(32 * time.Second)
	t.begin(ctx, 5, span, func(int) request { return request{user: "controller", path: "slow", patience: time.Minute} })
	return t.steady(ctx, 10, span, by("controller")).figures(othersFailed)
}

func hog(ctx context.Context, t *trial) score.Figures {
	t.set(taking(100 * time.Millisecond))
	span := t.scaled(20 * time.Second)
	t.begin(ctx, 150, span, by("scanner"))
	return t.steady(ctx, 10, span, func(i int) request { return by(fmt.Sprint("system:node:node-", i%20))(i) }).figures(othersFailed)
}

// stallingTokens outlasts the stall, so that the number of calls held reaches its
// peak of 9,000. kube-apiserver goes on with a review whose client has left.
func stallingTokens(ctx context.Context, t *trial) score.Figures {
	t.set(naming("junk", func(c fakehook.Call) fakehook.Reply { return c.Deny().After(30 * time.Second) }, healthy))
	span := t.scaled(36 * time.Second)
	t.begin(ctx, 300, span, each("junk"))
	return t.steady(ctx, 10, span, each("user")).figures(othersFailed)
}
