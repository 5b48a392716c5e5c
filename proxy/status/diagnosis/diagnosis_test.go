package diagnosis

import (
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/metrics"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/health"
)

type outcomes = map[event.Outcome]uint64

// minute describes a webhook's last minute. Each call that ended took 20 ms.
type minute struct {
	known, fresh, doubtful, access, staleCauses outcomes
	knownCircuit                                breaker.State
	calls, late, failed, retried                uint64
	abandoned                                   int
	condition                                   health.Condition
}

func (m minute) snapshot() *stats.Snapshot {
	took := metrics.NewHistogram()
	for range m.calls {
		took.Observe(0.02)
	}
	s := &stats.Snapshot{
		Now:      stats.Counts{At: time.Time{}.Add(time.Minute), Reviews: map[stats.Labels]uint64{}, Stale: m.staleCauses},
		Deadline: 3 * time.Second, Conditions: []health.Condition{m.condition},
		Gate: breaker.Snapshot{Limit: 8, InUse: m.abandoned, Abandoned: m.abandoned, Lanes: []breaker.LaneSnapshot{
			{Lane: breaker.Lane{Class: breaker.Class(review.TokenReview), Flow: breaker.Known}, State: m.knownCircuit},
		}},
	}
	s.Now.Calls[review.TokenReview] = stats.Calls{Took: metrics.Read(took), Late: m.late, Failed: m.failed, Retried: m.retried}
	add := func(kind review.Kind, flow breaker.Flow, counts outcomes) {
		for outcome, n := range counts {
			s.Now.Reviews[stats.Labels{Kind: kind, Flow: flow, Outcome: outcome}] = n
		}
	}
	add(review.TokenReview, breaker.Known, m.known)
	add(review.TokenReview, breaker.New, m.fresh)
	add(review.TokenReview, breaker.Doubtful, m.doubtful)
	add(review.AccessReview, breaker.Known, m.access)
	return s
}

func TestJudge(t *testing.T) {
	nodes := outcomes{"allowed": 1000, "cached_allow": 2000}
	stalling := outcomes{"deadline": 50, "circuit_open": 1700}
	wrongCanary := health.Condition{Type: health.CanaryPasses, Status: health.False, Reason: "NeverPassed"}
	for name, c := range map[string]struct {
		minute
		want status.Trouble
		says string
	}{
		"nothing":                           {minute{}, status.TroubleIdle, ""},
		"a circuit left open":               {minute{knownCircuit: breaker.HalfOpen}, status.TroubleIdle, ""},
		"a few expired tokens":              {minute{known: nodes, fresh: outcomes{"denied": 20}, calls: 1020}, status.TroubleNone, ""},
		"access denials":                    {minute{access: outcomes{"denied": 900}, calls: 900}, status.TroubleNone, ""},
		"an outage just begun":              {minute{known: nodes, knownCircuit: breaker.Open, fresh: stalling, calls: 1000, late: 13}, status.TroubleWebhook, "even for known users"},
		"an outage, cold":                   {minute{fresh: stalling, calls: 50, late: 50}, status.TroubleWebhook, "50 calls ran late"},
		"an outage behind stale":            {minute{known: outcomes{"stale_allow": 4}, staleCauses: outcomes{"deadline": 4}, access: outcomes{"allowed": 500}, fresh: outcomes{"denied": 99}, late: 4}, status.TroubleWebhook, ""},
		"everyone denied":                   {minute{known: outcomes{"denied": 100}, doubtful: outcomes{"cached_denial": 3000}, calls: 600}, status.TroubleWebhook, "had allowed before"},
		"slots held by stalls":              {minute{fresh: outcomes{"queue_timeout": 500, "deadline": 6}, late: 6}, status.TroubleWebhook, ""},
		"access failing":                    {minute{known: nodes, fresh: outcomes{"denied": 900}, access: outcomes{"deadline": 9}, calls: 1900, late: 9}, status.TroubleWebhook, ""},
		"service accounts stall":            {minute{known: nodes, fresh: outcomes{"allowed": 120}, doubtful: stalling, calls: 1170, late: 50}, status.TroubleFlood, "are being served"},
		"junk fills the slots":              {minute{known: nodes, fresh: outcomes{"denied": 300, "allowed": 100, "queue_timeout": 1500}, calls: 1400}, status.TroubleFlood, ""},
		"stalls at a small cap":             {minute{known: nodes, doubtful: outcomes{"deadline": 1, "queue_timeout": 900}, calls: 1000, late: 1}, status.TroubleFlood, ""},
		"valid service accounts":            {minute{doubtful: outcomes{"allowed": 90, "denied": 2, "queue_timeout": 900}, calls: 92}, status.TroubleLimits, ""},
		"one blip":                          {minute{known: nodes, fresh: outcomes{"upstream_error": 1}, calls: 1001, failed: 1}, status.TroubleNone, "1 failed"},
		"only denials":                      {minute{doubtful: outcomes{"denied": 900}, calls: 900}, status.TroubleFlood, "None was allowed"},
		"a burst of logins":                 {minute{fresh: outcomes{"allowed": 900, "denied": 60, "queue_full": 400}, calls: 960}, status.TroubleLimits, "maxQueue"},
		"sheds and one blip":                {minute{fresh: outcomes{"allowed": 900, "upstream_error": 1, "queue_timeout": 400}, calls: 901, failed: 1}, status.TroubleLimits, "maxConcurrent"},
		"sheds behind stale":                {minute{known: outcomes{"allowed": 60, "stale_allow": 90}, staleCauses: outcomes{"rate_limited": 90}, calls: 60}, status.TroubleLimits, "maxPerSecond"},
		"a wrong canary":                    {minute{known: nodes, condition: wrongCanary}, status.TroubleSetup, ""},
		"the same, in a flood":              {minute{known: nodes, doubtful: stalling, condition: wrongCanary}, status.TroubleFlood, ""},
		"not reviews":                       {minute{fresh: outcomes{"bad_request": 9}}, status.TroubleCallers, ""},
		"a hung replica holds the slots":    {minute{fresh: outcomes{"allowed": 600, "deadline": 8, "queue_timeout": 900}, calls: 600, late: 8}, status.TroubleWebhook, "hold the slots"},
		"the same, since before the minute": {minute{fresh: outcomes{"allowed": 600, "queue_timeout": 900}, calls: 600, abandoned: 6}, status.TroubleWebhook, "hold the slots"},
		"valid nodes start at once":         {minute{fresh: outcomes{"allowed": 100, "deadline": 300, "queue_full": 4000}, calls: 400, late: 300}, status.TroubleWebhook, ""},
		"a bad token a second":              {minute{known: outcomes{"cached_allow": 9}, fresh: outcomes{"denied": 60}, calls: 60}, status.TroubleNone, ""},
		"errors that were retried":          {minute{fresh: outcomes{"allowed": 800}, calls: 1000, failed: 200, retried: 200}, status.TroubleWebhook, "retries made up"},
		"junk that a rule refuses":          {minute{known: nodes, doubtful: outcomes{"refused": 1800}, calls: 1000}, status.TroubleFlood, "Refuse rules kept 1800 reviews"},
		"an outage behind staleAfter":       {minute{known: outcomes{"stale_allow": 90}, staleCauses: outcomes{"refreshing": 90}, calls: 99, failed: 99, retried: 9}, status.TroubleWebhook, "99 failed."},
		"a panic":                           {minute{known: nodes, fresh: outcomes{"internal_error": 1}}, status.TroubleBug, ""},
	} {
		if got := Judge(c.snapshot()); got.Trouble != c.want || !strings.Contains(got.Detail+got.Next, c.says) {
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
		s := minute{fresh: outcomes{"allowed": 800}, calls: 820, failed: 20, retried: 20}.snapshot()
		s.Then.ReplicaFailures = map[string]uint64{"a:1": c.before[0], "b:1": c.before[1]}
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
		if got := WithHandshakes(status.Diagnosis{Trouble: c.was}, c.failed, c.reviews, "EOF"); got.Trouble != c.want {
			t.Errorf("%+v: got %s", c, got.Trouble)
		}
	}
}

func TestForecast(t *testing.T) {
	for _, c := range []struct {
		seen status.Observed
		want status.Safety
		says string
	}{
		{status.Observed{}, status.TooEarly, "TOO EARLY"},
		{status.Observed{Reviews: 99}, status.TooEarly, "100 reviews"},
		{status.Observed{Reviews: 150, WouldFail: 140}, status.TooEarly, "that the webhook answers"},
		{status.Observed{Reviews: 5000, WouldFail: 900, WouldFailMore: 5}, status.Safe, "Of 5000 reviews, it would have failed 5 "},
		{status.Observed{Reviews: 50, WouldFail: 14, WouldFailMore: 14}, status.Unsafe, "(28.0%). Raise or unset limits.maxConcurrent"},
		{status.Observed{Reviews: 1000, OverDeadline: 50, WouldFail: 50, WouldFailMore: 50}, status.Unsafe, "Raise the deadline"},
	} {
		if got := forecast(c.seen); got.Safety != c.want || !strings.Contains(got.Detail, c.says) {
			t.Errorf("%+v: got %+v", c.seen, got)
		}
	}
}
