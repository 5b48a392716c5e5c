package main

import (
	"strings"
	"testing"

	"github.com/breakwater/breakwater/proxy"
)

type outcomes = map[proxy.Outcome]uint64

// minute describes a webhook's last minute.
type minute struct {
	known, fresh, doubtful, access, staleCauses outcomes
	knownCircuit                                proxy.CircuitState
	calls, late, failed                         uint64
	condition                                   proxy.Condition
}

func (m minute) status() proxy.WebhookStatus {
	w := proxy.WebhookStatus{
		Conditions: []proxy.Condition{m.condition},
		Recent:     proxy.Recent{Seconds: 60, Outcomes: outcomes{}, StaleCauses: m.staleCauses, Calls: m.calls, LateCalls: m.late, FailedCalls: m.failed},
		Lanes: []proxy.LaneStatus{
			{Kind: proxy.KindTokenReview, Flow: proxy.FlowKnown, Circuit: m.knownCircuit, Outcomes: m.known},
			{Kind: proxy.KindTokenReview, Flow: proxy.FlowNew, Outcomes: m.fresh},
			{Kind: proxy.KindTokenReview, Flow: proxy.FlowDoubtful, Outcomes: m.doubtful},
			{Kind: proxy.KindSubjectAccessReview, Flow: proxy.FlowKnown, Outcomes: m.access},
		},
	}
	for i, lane := range w.Lanes {
		if lane.Circuit == "" {
			w.Lanes[i].Circuit = proxy.CircuitClosed
		}
		for outcome, n := range lane.Outcomes {
			w.Recent.Outcomes[outcome] += n
		}
	}
	return w
}

func TestJudge(t *testing.T) {
	nodes := outcomes{"allowed": 1000, "cached_allow": 2000}
	stalling := outcomes{"deadline": 50, "circuit_open": 1700}
	wrongCanary := proxy.Condition{Type: proxy.ConditionCanaryPasses, Status: proxy.ConditionFalse, Reason: "NeverPassed"}
	for name, c := range map[string]struct {
		minute
		want trouble
		says string
	}{
		"nothing":                {minute{}, troubleIdle, ""},
		"a circuit left open":    {minute{knownCircuit: proxy.CircuitHalfOpen}, troubleIdle, ""},
		"a few expired tokens":   {minute{known: nodes, fresh: outcomes{"denied": 20}, calls: 1020}, troubleNone, ""},
		"access denials":         {minute{access: outcomes{"denied": 900}, calls: 900}, troubleNone, ""},
		"an outage just begun":   {minute{known: nodes, knownCircuit: proxy.CircuitOpen, fresh: stalling, calls: 1000, late: 13}, troubleWebhook, "even for known users"},
		"an outage, cold":        {minute{fresh: stalling, calls: 50, late: 50}, troubleWebhook, "50 calls ran late"},
		"an outage behind stale": {minute{known: outcomes{"stale_allow": 4}, staleCauses: outcomes{"deadline": 4}, access: outcomes{"allowed": 500}, fresh: outcomes{"denied": 99}, late: 4}, troubleWebhook, ""},
		"everyone denied":        {minute{known: outcomes{"denied": 100}, doubtful: outcomes{"cached_denial": 3000}, calls: 600}, troubleWebhook, "had allowed before"},
		"slots held by stalls":   {minute{fresh: outcomes{"queue_timeout": 500, "deadline": 6}, late: 6}, troubleWebhook, ""},
		"access failing":         {minute{known: nodes, fresh: outcomes{"denied": 900}, access: outcomes{"deadline": 9}, calls: 1900, late: 9}, troubleWebhook, ""},
		"service accounts stall": {minute{known: nodes, fresh: outcomes{"allowed": 120}, doubtful: stalling, calls: 1170, late: 50}, troubleFlood, "are being served"},
		"junk fills the slots":   {minute{known: nodes, fresh: outcomes{"denied": 300, "allowed": 100, "queue_timeout": 1500}, calls: 1400}, troubleFlood, ""},
		"stalls at a small cap":  {minute{known: nodes, doubtful: outcomes{"deadline": 1, "queue_timeout": 900}, calls: 1000, late: 1}, troubleFlood, ""},
		"valid service accounts": {minute{doubtful: outcomes{"allowed": 90, "denied": 2, "queue_timeout": 900}, calls: 92}, troubleLimits, ""},
		"one blip":               {minute{known: nodes, fresh: outcomes{"upstream_error": 1}, calls: 1001, failed: 1}, troubleNone, "1 failed"},
		"only denials":           {minute{doubtful: outcomes{"denied": 300}, calls: 300}, troubleFlood, "None was allowed"},
		"a burst of logins":      {minute{fresh: outcomes{"allowed": 900, "denied": 60, "queue_full": 400}, calls: 960}, troubleLimits, "maxQueue"},
		"sheds and one blip":     {minute{fresh: outcomes{"allowed": 900, "upstream_error": 1, "queue_timeout": 400}, calls: 901, failed: 1}, troubleLimits, "maxConcurrent"},
		"sheds behind stale":     {minute{known: outcomes{"allowed": 60, "stale_allow": 90}, staleCauses: outcomes{"rate_limited": 90}, calls: 60}, troubleLimits, "maxPerSecond"},
		"a wrong canary":         {minute{known: nodes, condition: wrongCanary}, troubleSetup, ""},
		"the same, in a flood":   {minute{known: nodes, doubtful: stalling, condition: wrongCanary}, troubleFlood, ""},
		"not reviews":            {minute{fresh: outcomes{"bad_request": 9}}, troubleCallers, ""},
		"a panic":                {minute{known: nodes, fresh: outcomes{"internal_error": 1}}, troubleBug, ""},
	} {
		if got := judge(c.status()); got.Trouble != c.want || !strings.Contains(got.Detail+got.Next, c.says) {
			t.Errorf("%s: got %+v, want %s and %q", name, got, c.want, c.says)
		}
	}
}
