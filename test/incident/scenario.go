package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/gunicorn"
	"github.com/breakwater/breakwater/test/internal/score"
)

const (
	stall = 12 * time.Second
	// chartedScenarios is how many, from the first, the chart shows.
	chartedScenarios = 3
	// With no cap set, the limit starts at firstLimit and may grow to growTo.
	firstLimit, growTo = 8, 256
	// repeats is how many end times are spread over a stall.
	repeats = 10
)

// pace says what a scenario's trials may share the machine with.
type pace int

const (
	// batched trials run in batches of -parallel.
	batched pace = iota
	// long trials run beside those batches.
	long
	// quiet trials compare milliseconds, so only the same scenario's run together.
	quiet
	// repeated trials run many times at once, with a stand-in for kube-apiserver,
	// and the worst figures count.
	repeated
)

type scenario struct {
	score.Scenario
	// policy is zero for the default settings.
	policy contender.Policy
	// defaultTTL leaves kube-apiserver's webhook cache at 2 minutes, not 2 s.
	defaultTTL bool
	pace       pace
	play       func(context.Context, *rig) (score.Figures, error)
}

// incident is a flood and its targets, whatever the cap.
type incident struct {
	name, story string
	flood
	targets []score.Target
}

func newIncident(name, story string, webhook gunicorn.Behaviour, badToken func(int) string, targets ...score.Target) incident {
	always := []score.Target{score.AtLeast(nodeSuccess, 100), score.AtMost(badPassed, 0), score.AtMost(badLongest, 3500)}
	return incident{name, story, flood{webhook: webhook, badToken: badToken, lasts: 30 * time.Second}, append(always, targets...)}
}

// under plays the incident with this cap, or with none set if it is zero.
func (i incident) under(maxConcurrent int, suffix, twist string, more ...score.Target) scenario {
	peak, recoversIn := float64(maxConcurrent), 6.0
	if maxConcurrent == 0 {
		peak, recoversIn = growTo, 2.5
	}
	targets := slices.Concat(i.targets, more, []score.Target{score.AtMost(peakCalls, peak)})
	if i.webhook.Outage > 0 {
		targets = append(targets, score.AtMost(recovery, recoversIn))
	}
	return scenario{
		Scenario: score.Scenario{Name: i.name + suffix, Story: i.story + twist, Targets: targets},
		policy:   contender.Policy{MaxConcurrent: maxConcurrent, AllowTTL: 5 * time.Second},
		play:     i.play,
	}
}

func (i incident) capped() scenario { return i.under(gunicorn.Workers, "", "") }

func denyingAfter(delay time.Duration) gunicorn.Behaviour {
	b := gunicorn.Healthy()
	b.DenyAfter = delay
	return b
}

func scenarios() []scenario {
	promptNodes, firstTry := score.Under(nodeP99, 250), score.AtLeast(loginsFirstTry, 98)
	outage := newIncident("outage", "every token stalls 12 s and is denied",
		gunicorn.Behaviour{Outage: stall}, mixedToken, score.Under(nodeP90, 100), score.Under(badMedian, 100))
	accounts := newIncident("service-accounts", "bad tokens are service-account JWTs, denied after 12 s",
		denyingAfter(stall), accountToken, promptNodes, firstTry)
	junk := newIncident("junk", "bad tokens look like logins, and are denied after 2 s",
		denyingAfter(2*time.Second), junkToken, promptNodes, score.AtLeast(loginsInTheEnd, 98))

	all := []scenario{
		outage.capped(), accounts.capped(), junk.capped(),
		newIncident("junk-family", "bad tokens are of another family than the logins, and are denied after 2 s",
			denyingAfter(2*time.Second), foreignToken, promptNodes, score.AtLeast(loginsFirstTry, 90), score.AtLeast(loginsInTheEnd, 98)).capped(),
		newIncident("repeating", "200 service-account JWTs repeat, each denied after 12 s",
			denyingAfter(stall), func(i int) string { return accountToken(i % 200) }, promptNodes, firstTry).capped(),
	}
	for _, i := range []incident{outage, accounts, junk} {
		all = append(all, i.under(0, "-no-cap", ", with no cap set"))
		i.afterBurst = true
		all = append(all, i.under(0, "-after-burst", ", with no cap set, straight after 200 logins at once", score.AtLeast(burstPeak, firstLimit+1)))
	}
	return slices.Concat(all, otherOutages(outage), []scenario{{
		Scenario: score.Scenario{
			Name: "burst", Story: "100 new users at once, with a healthy webhook and default settings",
			Targets: []score.Target{score.AtLeast(loginsFirstTry, 100)},
		},
		play: newcomers{webhook: gunicorn.Healthy(), users: 100}.play,
	}, {
		Scenario: score.Scenario{
			Name: "slow", Story: "a new user, with a correct webhook that takes 5 s and default settings",
			Targets: []score.Target{score.AtLeast(loginsInTheEnd, 100)},
		},
		play: newcomers{webhook: gunicorn.Behaviour{AllowAfter: 5 * time.Second}, users: 1}.play,
	}})
}

func otherOutages(outage incident) []scenario {
	atOnce := outage.under(gunicorn.Workers, "-stale-at-once", ", with cache.staleAfter: 0s", score.AtMost(nodeP99, 1.5).Times(contender.Nginx))
	atOnce.policy.StaleAtOnce, atOnce.pace = true, quiet

	ends := scenario{
		Scenario: score.Scenario{
			Name: "recovery", Story: "the worst of ten outages, with no cap set, whose ends are spread over a stall",
			Targets: []score.Target{score.AtMost(recovery, 2), score.AtLeast(nodeSuccess, 100), score.AtMost(badPassed, 0)},
		},
		policy: contender.Policy{AllowTTL: atOnce.policy.AllowTTL}, pace: repeated,
		play: func(ctx context.Context, r *rig) (score.Figures, error) {
			f := outage.flood
			f.lasts = stall*3/2 + stall*time.Duration(r.repeat)/repeats
			figures, err := f.play(ctx, r)
			// These would time the stand-in's cache.
			for _, m := range []score.Measure{nodeP90, nodeP99, controlP99} {
				delete(figures, m)
			}
			return figures, err
		},
	}

	// kube-apiserver keeps an allow for up to 2 min 10 s, so only what comes
	// after that puts the proxy to the test. It ends a second into a round of
	// stalls, the worst moment for a proxy that keeps every worker busy.
	longer := outage
	longer.name, longer.story, longer.lasts = "long-outage", "an outage of 145 s, which outlasts kube-apiserver's default cache TTL", 145*time.Second
	lasting := longer.capped()
	lasting.defaultTTL, lasting.pace = true, long
	return []scenario{atOnce, ends, lasting}
}

func accountToken(i int) string { return gunicorn.ServiceAccountToken(fmt.Sprint("app-", i)) }

// junkToken differs from a login's only in being wrong.
func junkToken(i int) string { return gunicorn.WrongToken(userName(50_000 + i)) }

// foreignToken is of another family than the logins: aws-iam-authenticator's.
func foreignToken(i int) string {
	return "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte("https://sts.example/?signature="+junkToken(i)))
}

func mixedToken(i int) string {
	if i%2 == 0 {
		return accountToken(i)
	}
	return junkToken(i)
}

func scenarioNames() string {
	var names []string
	for _, s := range scenarios() {
		names = append(names, s.Name)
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
		i := slices.IndexFunc(all, func(s scenario) bool { return s.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %s, or chart or all", name, scenarioNames())
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}
