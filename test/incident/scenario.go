package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/gunicorn"
)

const (
	stall = 12 * time.Second
	// chartedScenarios is how many, from the first, the chart shows.
	chartedScenarios = 3
	// defaultCap is the documented default of maxConcurrent.
	defaultCap = 8
)

type scenario struct {
	name  string
	story string
	// policy is zero for the default settings.
	policy contender.Policy
	// defaultTTL leaves kube-apiserver's webhook cache at 2 minutes, not 2 s.
	defaultTTL bool
	play       func(context.Context, *rig) (figures, error)
	targets    []target
}

func scenarios() []scenario {
	tuned := contender.Policy{MaxConcurrent: gunicorn.Workers, AllowTTL: 5 * time.Second}
	down := gunicorn.Behaviour{Outage: stall}
	denyingAfter := func(delay time.Duration) gunicorn.Behaviour {
		b := gunicorn.Healthy()
		b.DenyAfter = delay
		return b
	}
	atAnyCap := []target{{nodeSuccess, atLeast, 100}, {badPassed, atMost, 0}, {badLongest, atMost, 3500}}
	always := slices.Concat(atAnyCap, []target{{peakCalls, atMost, gunicorn.Workers}})
	anyOutage := []target{{nodeP90, under, 100}, {badMedian, under, 100}}
	recoveryGoal := target{recovery, hopedAtMost, 2}
	outage := slices.Concat(always, anyOutage, []target{{recovery, atMost, 6}, recoveryGoal})
	accounts := slices.Concat(always, []target{{nodeP99, under, 250}, {loginsFirstTry, atLeast, 98}})

	return []scenario{{
		name: "outage", story: "every token stalls 12 s and is denied",
		policy: tuned, targets: outage,
		play: flood{webhook: down, badToken: mixedToken, lasts: 30 * time.Second}.play,
	}, {
		name: "service-accounts", story: "bad tokens are service-account JWTs, denied after 12 s",
		policy: tuned, targets: accounts,
		play: flood{webhook: denyingAfter(stall), badToken: accountToken, lasts: 30 * time.Second}.play,
	}, {
		name: "junk", story: "bad tokens look like logins, and are denied after 2 s",
		policy: tuned, targets: slices.Concat(always, []target{{nodeP99, under, 250}, {loginsInTheEnd, atLeast, 98}}),
		play: flood{webhook: denyingAfter(2 * time.Second), badToken: junkToken, lasts: 30 * time.Second}.play,
	}, {
		name: "repeating", story: "200 service-account JWTs repeat, each denied after 12 s",
		policy: tuned, targets: accounts,
		play: flood{webhook: denyingAfter(stall), badToken: func(i int) string { return accountToken(i % 200) }, lasts: 30 * time.Second}.play,
	}, {
		name: "outage-default-cap", story: "the outage, with maxConcurrent left at its default of 8",
		policy:  contender.Policy{AllowTTL: tuned.AllowTTL},
		targets: slices.Concat(atAnyCap, anyOutage, []target{{peakCalls, atMost, defaultCap}, recoveryGoal}),
		play:    flood{webhook: down, badToken: mixedToken, lasts: 30 * time.Second}.play,
	}, {
		name: "burst", story: "100 new users at once, with a healthy webhook and default settings",
		targets: []target{{loginsFirstTry, atLeast, 100}},
		play:    newcomers{webhook: gunicorn.Healthy(), users: 100}.play,
	}, {
		name: "slow", story: "a new user, with a correct webhook that takes 5 s and default settings",
		targets: []target{{loginsInTheEnd, atLeast, 100}},
		play:    newcomers{webhook: gunicorn.Behaviour{AllowAfter: 5 * time.Second}, users: 1}.play,
	}, {
		// kube-apiserver keeps an allow for up to 2 min 10 s, so only what comes
		// after that puts the proxy to the test. It ends a second into a round of
		// stalls, the worst moment for a proxy that keeps every worker busy.
		name: "long-outage", story: "an outage of 145 s, which outlasts kube-apiserver's default cache TTL",
		policy: tuned, defaultTTL: true, targets: outage,
		play: flood{webhook: down, badToken: mixedToken, lasts: 145 * time.Second}.play,
	}}
}

func accountToken(i int) string { return gunicorn.ServiceAccountToken(fmt.Sprint("app-", i)) }

func junkToken(i int) string { return gunicorn.WrongToken(fmt.Sprint("stranger-", i)) }

func mixedToken(i int) string {
	if i%2 == 0 {
		return accountToken(i)
	}
	return junkToken(i)
}

func scenarioNames() string {
	var names []string
	for _, s := range scenarios() {
		names = append(names, s.name)
	}
	return strings.Join(names, ",")
}

func chooseScenarios(list string) ([]scenario, error) {
	all := scenarios()
	switch list {
	case "all":
		return all, nil
	case "chart":
		return all[:chartedScenarios], nil
	}
	var chosen []scenario
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(all, func(s scenario) bool { return s.name == name })
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %s, or chart or all", name, scenarioNames())
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}
