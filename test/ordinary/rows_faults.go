package main

import (
	"context"
	"net/http"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/score"
)

// deadline is Breakwater's default.
const deadline = 3 * time.Second

// faultRows have a webhook that fails some calls.
func faultRows() []row {
	spared, onlyHung := score.AtMost(othersFailed, 0), score.AtMost(beyondHung, 0.5)
	const expiredStory = "expired tokens get a 500, and six clients keep trying theirs"
	all := []row{{
		Scenario: about("hang-1", "1% of calls hang, at 20 logins a second for 3 minutes", onlyHung),
		rate:     20, long: true, play: someStall(1, fakehook.Hung),
	}, {
		Scenario: about("hang-5", "5% of calls hang, at 20 logins a second for 3 minutes", onlyHung),
		rate:     20, long: true, play: someStall(5, fakehook.Hung),
	}, {
		Scenario: about("slow-5", "5% of calls take 8 s, at 20 logins a second for 3 minutes", onlyHung),
		rate:     20, long: true, play: someStall(5, taking(8*time.Second)),
	}, {
		Scenario: about("blip", "every call made in one second hangs", score.AtMost(outFor, deadline.Seconds()+2)),
		rate:     20, play: blip,
	}, {
		Scenario: about("lost-access", "one access review is lost once, then retried", score.AtMost(failed, 0)),
		kind:     accessReviews, rate: 1, play: lostOnce,
	}}
	for _, f := range []struct {
		name, what string
		script     fakehook.Script
	}{{"500", "a 500", fakehook.Broken}, {"429", "a 429", status(http.StatusTooManyRequests)}, {"reset", "a reset", reset}} {
		enforced := row{
			Scenario: about("flaky-"+f.name, "20% of calls get "+f.what, score.Under(failed, 0.5)),
			rate:     25, play: steadyLogins(20, 50*time.Second, func() fakehook.Script { return sometimes(20, f.script) }),
		}
		observed := enforced
		observed.Name, observed.Story, observed.settings = enforced.Name+"-observe", enforced.Story+", in observe mode", []string{observe}
		all = append(all, enforced, observed)
	}
	return append(all, []row{{
		Scenario: about("all-500", "every call gets a 500", score.AtMost(callsEach, 1.1)),
		rate:     40, play: allFail,
	}, {
		Scenario: about("poison-token", "one token always gets a 500", spared),
		rate:     25, play: poisoned,
	}, {
		Scenario: about("poison-access", "one user's access reviews always get a 500", spared),
		kind:     accessReviews, rate: 40, play: poisoned,
	}, {
		Scenario: about("poison-objects", "one user's objects always get a 500", spared),
		kind:     creates, rate: 30, play: poisoned,
	}, {
		Scenario: about("poison-ignore", "five such objects, then a forbidden one under failurePolicy: Ignore", score.AtMost(wronglyIn, 0)),
		kind:     creates, failurePolicy: "Ignore", rate: 1, play: slipPast,
	}, {
		Scenario: about("expired-500", expiredStory, spared),
		rate:     30, play: expiredTokens,
	}, {
		Scenario: about("expired-500-deny", expiredStory+", with 500 in denyStatuses", spared),
		upstream: "denyStatuses: [400, 401, 403, 500]", rate: 30, play: expiredTokens,
	}, {
		Scenario: about("stray-401", "one stray 401 for a good token, which is tried ten times a second", score.AtMost(outFor, 1.5)),
		rate:     10, play: stray401,
	}}...)
}

func someStall(percent int, stall fakehook.Script) play {
	return func(ctx context.Context, t *trial) score.Figures {
		var struck tokenSet
		t.set(sometimes(percent, struck.noting(stall)))
		all := t.steady(ctx, 20, t.scaled(3*time.Minute), each("user"))
		figures := all.figures(failed)
		figures[hung] = 100 * float64(struck.size()) / float64(len(all))
		figures[beyondHung] = max(0, figures[failed]-figures[hung])
		return figures
	}
}

// blip times, from the end of the fault, the last login to be sent that failed.
func blip(ctx context.Context, t *trial) score.Figures {
	const before, fault = 2 * time.Second, time.Second
	wait := t.begin(ctx, 20, before+fault+t.scaled(40*time.Second), each("user"))
	sleep(ctx, before)
	t.set(fakehook.Hung)
	sleep(ctx, fault)
	t.set(healthy)
	ended := time.Now()
	all := wait()
	figures := all.figures(failed)
	if all[len(all)-1].ok {
		figures[outFor] = 0
		for _, a := range all {
			if !a.ok {
				figures[outFor] = max(0, a.due.Sub(ended).Seconds())
			}
		}
	}
	return figures
}

// lostOnce scores the retry. Its client gives up after 5 s, and then waits for one.
func lostOnce(ctx context.Context, t *trial) score.Figures {
	t.set(once(fakehook.Hung))
	same := func(int) request { return request{user: "user", patience: 5 * time.Second} }
	if t.ask(ctx, same(0)) == nil {
		return score.Figures{failed: 0} // The proxy retried it first.
	}
	sleep(ctx, time.Second)
	return t.atOnce(ctx, 1, same).figures(failed)
}

func allFail(ctx context.Context, t *trial) score.Figures {
	t.set(fakehook.Broken)
	before := t.calls()
	all := t.steady(ctx, 20, 20*time.Second, each("user"))
	return score.Figures{callsEach: float64(t.calls()-before) / float64(len(all))}
}

// poisoned has the failing source send ten requests for each of the others'.
func poisoned(ctx context.Context, t *trial) score.Figures {
	t.set(naming("poison", fakehook.Broken, healthy))
	span := t.scaled(24 * time.Second)
	t.begin(ctx, 20, span, by("poison"))
	return t.steady(ctx, 2, span, each("user")).figures(othersFailed)
}

// slipPast is a user who tries to switch a policy off with objects that crash it.
func slipPast(ctx context.Context, t *trial) score.Figures {
	forbid := func(c fakehook.Call) fakehook.Reply { return c.Admit(false) }
	t.set(naming("poison", fakehook.Broken, naming("forbidden", forbid, healthy)))
	for range 5 {
		_ = t.ask(ctx, request{user: "user", object: "poison"}) // Under Ignore it is admitted, whoever is asked.
	}
	switch err := t.ask(ctx, request{user: "user", object: "forbidden"}); {
	case err == nil:
		return score.Figures{wronglyIn: 1}
	case statusOf(err) == http.StatusBadRequest:
		return score.Figures{wronglyIn: 0}
	default:
		return score.Figures{}
	}
}

func expiredTokens(ctx context.Context, t *trial) score.Figures {
	t.set(naming("expired", fakehook.Broken, healthy))
	for i := range 6 {
		t.background.Go(func() { t.persist(ctx, each("expired")(i), 250*time.Millisecond) })
	}
	sleep(ctx, 250*time.Millisecond)
	return t.steady(ctx, 2, t.scaled(24*time.Second), each("user")).figures(othersFailed)
}

func stray401(ctx context.Context, t *trial) score.Figures {
	t.set(once(func(c fakehook.Call) fakehook.Reply { return c.Deny().WithStatus(http.StatusUnauthorized) }))
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	start := time.Now()
	if _, passed := t.persist(ctx, request{user: "user"}, 100*time.Millisecond); !passed {
		return score.Figures{}
	}
	return score.Figures{outFor: time.Since(start).Seconds()}
}
