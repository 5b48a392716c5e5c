package diagnosis

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/health"
)

type outcomes = status.Outcomes

// minute describes a webhook's last minute. Fresh tokens are of a family that has
// passed if any of them did, and doubtful ones likewise.
type minute struct {
	// settings are the webhook's, in YAML.
	settings                                    string
	known, fresh, doubtful, access, staleCauses outcomes
	// took is how long each call that ended took, if not 20 ms.
	took                time.Duration
	calls, late, failed uint64
	// limit is the working limit, if not 8.
	limit, overtaken int
	backlog          bool
	circuit          breaker.State
	condition        health.Condition
}

func (m minute) snapshot(t *testing.T) *stats.Snapshot {
	cfg, err := config.Parse("config", fmt.Appendf(nil, "apiVersion: breakwater/v1\nwebhooks: [{upstream: {url: 'http://127.0.0.1:1'}, %s}]", m.settings))
	if err != nil {
		t.Fatal(err)
	}
	recent, limits := &stats.Span{Reviews: stats.Reviews{}, Late: m.late, Failed: m.failed}, cfg.Webhooks[0].Limits
	for range m.calls {
		recent.Took.Observe(cmp.Or(m.took, 20*time.Millisecond))
	}
	s := &stats.Snapshot{Recent: recent, Seconds: 60, Ever: recent.Reviews, Settings: cfg.Webhooks[0], Conditions: []health.Condition{m.condition}}
	s.Gate = breaker.Snapshot{
		Slots: breaker.Slots{Limit: limits.MaxConcurrent.Value, GrowTo: limits.GrowTo.Value, WorkingLimit: cmp.Or(m.limit, 8), InUse: m.overtaken, Stalled: m.overtaken}, Backlog: m.backlog,
	}
	s.Gate.Lanes = []breaker.LaneSnapshot{{State: m.circuit}}
	for flow, counts := range map[breaker.Flow]outcomes{breaker.Known: m.known, breaker.New: m.fresh, breaker.Doubtful: m.doubtful} {
		for outcome, n := range counts {
			recent.Reviews[stats.Labels{Kind: review.TokenReview, Flow: flow, Outcome: outcome}] = n
		}
		sum, family := counts.Tally(), &s.Unproven
		if flow == breaker.Known || sum.Passed > 0 {
			family = &s.Proven
		}
		if sum.Passed > 0 {
			s.Verdicts.LastAllow = time.Now()
		}
		*family = family.Plus(status.Tally{Passed: sum.Passed, Denied: sum.Denied, Failed: sum.Failed, Shed: sum.Shed})
	}
	for outcome, n := range m.access {
		recent.Reviews[stats.Labels{Kind: review.AccessReview, Flow: breaker.Known, Outcome: outcome}] = n
	}
	for cause, n := range m.staleCauses {
		recent.Reviews[stats.Labels{Kind: review.TokenReview, Flow: breaker.Known, Outcome: event.StaleAllow, Cause: cause}] = n
	}
	return s
}

func TestJudge(t *testing.T) {
	nodes := outcomes{"allowed": 1000, "cached_allow": 2000}
	stalling := outcomes{"deadline": 50, "circuit_open": 1700}
	late := health.Condition{Type: health.Answers, Status: health.Progressing}
	answers := health.Condition{Type: health.Answers, Status: health.True}
	wrongCanary := health.Condition{Type: health.CanaryPasses, Status: health.False, Reason: "NeverPassed"}
	for name, c := range map[string]struct {
		minute
		want status.Trouble
		says string
	}{
		"nothing":                           {minute{}, status.TroubleIdle, ""},
		"a few expired tokens":              {minute{known: nodes, fresh: outcomes{"denied": 20}, calls: 1020}, status.TroubleNone, ""},
		"access denials":                    {minute{access: outcomes{"denied": 900}, calls: 900}, status.TroubleNone, ""},
		"an outage just begun":              {minute{known: outcomes{"allowed": 1000, "deadline": 9}, circuit: breaker.Open, condition: late, fresh: stalling, calls: 1000, late: 13}, status.TroubleWebhook, "stopped answering"},
		"an outage, cold":                   {minute{fresh: stalling, calls: 50, late: 50}, status.TroubleWebhook, "50 calls ran late"},
		"an outage behind stale":            {minute{staleCauses: outcomes{"deadline": 4}, access: outcomes{"allowed": 500}, fresh: outcomes{"denied": 99}, late: 4, condition: late}, status.TroubleWebhook, ""},
		"everyone denied":                   {minute{known: outcomes{"denied": 100}, doubtful: outcomes{"cached_denial": 3000}, calls: 600}, status.TroubleWebhook, "had allowed before"},
		"slots held by stalls":              {minute{fresh: outcomes{"queue_timeout": 500, "deadline": 6}, late: 6}, status.TroubleWebhook, ""},
		"access failing":                    {minute{known: nodes, fresh: outcomes{"denied": 900}, access: outcomes{"deadline": 9}, calls: 1900, late: 9}, status.TroubleWebhook, ""},
		"service accounts stall":            {minute{known: nodes, fresh: outcomes{"allowed": 120}, doubtful: stalling, calls: 1170, late: 50}, status.TroubleFlood, "are being served"},
		"a known user times out in a flood": {minute{known: outcomes{"allowed": 1000, "deadline": 9}, doubtful: stalling, calls: 1050, late: 59}, status.TroubleFlood, "crowding out known users"},
		"junk fills the slots":              {minute{known: nodes, fresh: outcomes{"denied": 300, "allowed": 100, "queue_timeout": 1500}, calls: 1400}, status.TroubleFlood, ""},
		"stalls at a small cap":             {minute{known: nodes, doubtful: outcomes{"deadline": 1, "queue_timeout": 900}, calls: 1000, late: 1}, status.TroubleFlood, ""},
		"valid service accounts":            {minute{doubtful: outcomes{"allowed": 90, "denied": 2, "queue_timeout": 900}, calls: 92}, status.TroubleLimits, ""},
		"one blip":                          {minute{known: nodes, fresh: outcomes{"upstream_error": 1}, calls: 1001, failed: 1}, status.TroubleNone, "1 failed"},
		"only denials":                      {minute{doubtful: outcomes{"denied": 900}, calls: 900}, status.TroubleFlood, "900 were denied"},
		"a burst of logins":                 {minute{fresh: outcomes{"allowed": 900, "denied": 60, "queue_full": 400}, calls: 960}, status.TroubleLimits, "400 reviews did not get a turn"},
		"sheds and one blip":                {minute{fresh: outcomes{"allowed": 900, "upstream_error": 1, "queue_timeout": 400}, calls: 901, failed: 1}, status.TroubleLimits, ""},
		"sheds behind stale":                {minute{known: outcomes{"allowed": 60}, staleCauses: outcomes{"rate_limited": 90}, calls: 60}, status.TroubleLimits, "maxPerSecond"},
		"a wrong canary":                    {minute{known: nodes, condition: wrongCanary}, status.TroubleSetup, ""},
		"the same, in a flood":              {minute{known: nodes, doubtful: stalling, condition: wrongCanary}, status.TroubleFlood, ""},
		"not reviews":                       {minute{fresh: outcomes{"bad_request": 9}}, status.TroubleCallers, ""},
		"a hung replica holds the slots":    {minute{fresh: outcomes{"allowed": 600, "deadline": 8, "queue_timeout": 900}, calls: 600, late: 8, overtaken: 8, condition: answers}, status.TroubleWebhook, "hung worker"},
		"the same, since before the minute": {minute{fresh: outcomes{"allowed": 600, "queue_timeout": 900}, calls: 600, overtaken: 6, condition: answers}, status.TroubleWebhook, "it has 6 calls unanswered"},
		"valid nodes start at once":         {minute{fresh: outcomes{"allowed": 100, "deadline": 300, "queue_full": 4000}, calls: 400, late: 300}, status.TroubleWebhook, ""},
		"a bad token a second":              {minute{known: outcomes{"cached_allow": 9}, fresh: outcomes{"denied": 60}, calls: 60}, status.TroubleNone, ""},
		"errors that were retried":          {minute{fresh: outcomes{"allowed": 800}, calls: 1000, failed: 200}, status.TroubleWebhook, "200 failed"},
		"junk that a rule refuses":          {minute{known: nodes, doubtful: outcomes{"refused": 1800}, calls: 1000}, status.TroubleFlood, "Refuse rules kept 1800 reviews"},
		"an outage behind staleAfter":       {minute{staleCauses: outcomes{"refreshing": 90}, calls: 99, failed: 99}, status.TroubleWebhook, "99 failed."},
		"a panic":                           {minute{known: nodes, fresh: outcomes{"internal_error": 1}}, status.TroubleBug, ""},
	} {
		if got := Judge(c.snapshot(t)); got.Trouble != c.want || !strings.Contains(got.Detail+got.Next, c.says) {
			t.Errorf("%s: got %+v, want %s and %q", name, got, c.want, c.says)
		}
	}
}

func TestFailuresAtOneReplicaAreNotTheWebhooks(t *testing.T) {
	for name, c := range map[string]struct {
		before, now [2]uint64
		want        status.Trouble
	}{
		"one was taken back":           {now: [2]uint64{0, 20}, want: status.TroubleReplica},
		"the other failed long ago":    {before: [2]uint64{90, 0}, now: [2]uint64{90, 20}, want: status.TroubleReplica},
		"both fail":                    {now: [2]uint64{10, 10}, want: status.TroubleWebhook},
		"both fail, as one did before": {before: [2]uint64{0, 900}, now: [2]uint64{10, 910}, want: status.TroubleWebhook},
	} {
		s := minute{fresh: outcomes{"allowed": 800}, calls: 820, failed: 20}.snapshot(t)
		s.Recent.Gate.Replicas = []breaker.ReplicaSnapshot{{Address: "a:1", Failures: c.before[0]}, {Address: "b:1", Failures: c.before[1]}}
		s.Gate.Replicas = []breaker.ReplicaSnapshot{{Address: "a:1", Failures: c.now[0]}, {Address: "b:1", Failures: c.now[1]}}
		if got := Judge(s); got.Trouble != c.want || strings.Contains(got.Detail, "b:1") != (c.want == status.TroubleReplica) {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
	}
}

func TestHandshakesAreBlamedOnlyWhenTheyOutnumberReviews(t *testing.T) {
	for _, c := range []struct {
		was             status.Trouble
		failed, reviews uint64
		want            status.Trouble
	}{
		{status.TroubleIdle, 0, 0, status.TroubleIdle}, {status.TroubleIdle, 1, 0, status.TroubleHandshakes}, {status.TroubleIdle, 3, 500, status.TroubleIdle},
		{status.TroubleNone, 2, 1, status.TroubleNone}, {status.TroubleNone, 90, 10, status.TroubleHandshakes}, {status.TroubleWebhook, 90, 10, status.TroubleWebhook},
	} {
		if got := withHandshakes(status.Diagnosis{Trouble: c.was}, status.Handshakes{Failed: int(c.failed)}, c.reviews); got.Trouble != c.want {
			t.Errorf("%+v: got %s", c, got.Trouble)
		}
	}
}

func TestForecast(t *testing.T) {
	for _, c := range []struct {
		settings string
		after    time.Duration
		seen     status.Observed
		want     status.Safety
		says     string
	}{
		{"", time.Hour, status.Observed{Reviews: 99}, status.TooEarly, "100 reviews"},
		{"", 22 * time.Second, status.Observed{Reviews: 5000}, status.TooEarly, "ten minutes"},
		{"", time.Hour, status.Observed{Reviews: 150, WouldFail: 140}, status.TooEarly, "that the webhook answers"},
		{"", time.Hour, status.Observed{Reviews: 5000, WouldFail: 900, WouldFailMore: 5}, status.Safe, "Of 5000 reviews in 1h0m0s, it would have failed 5 "},
		{"limits: {maxConcurrent: 3}", 0, status.Observed{Reviews: 50, WouldFail: 14, WouldFailMore: 14}, status.Unsafe, "(28.0%). Raise limits.maxConcurrent from 3 to 6"},
		{"deadline: 2s", 0, status.Observed{Reviews: 1000, OverDeadline: 50, WouldFail: 50, WouldFailMore: 50}, status.Unsafe, "raise deadline from 2s to 7s"},
	} {
		s := minute{settings: "mode: observe, " + c.settings, calls: 50, late: 50, took: 4100 * time.Millisecond}.snapshot(t)
		s.Forecast, s.Watched = c.seen, c.after
		if got := Judge(s).Enforcing; got.Safety != c.want || !strings.Contains(got.Detail, c.says) {
			t.Errorf("%+v: got %+v", c.seen, got)
		}
	}
}
