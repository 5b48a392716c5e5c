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
		want Trouble
		says string
	}{
		"nothing":                           {minute{}, Idle, ""},
		"a circuit left open":               {minute{knownCircuit: breaker.HalfOpen}, Idle, ""},
		"a few expired tokens":              {minute{known: nodes, fresh: outcomes{"denied": 20}, calls: 1020}, None, ""},
		"access denials":                    {minute{access: outcomes{"denied": 900}, calls: 900}, None, ""},
		"an outage just begun":              {minute{known: nodes, knownCircuit: breaker.Open, fresh: stalling, calls: 1000, late: 13}, Webhook, "even for known users"},
		"an outage, cold":                   {minute{fresh: stalling, calls: 50, late: 50}, Webhook, "50 calls ran late"},
		"an outage behind stale":            {minute{known: outcomes{"stale_allow": 4}, staleCauses: outcomes{"deadline": 4}, access: outcomes{"allowed": 500}, fresh: outcomes{"denied": 99}, late: 4}, Webhook, ""},
		"everyone denied":                   {minute{known: outcomes{"denied": 100}, doubtful: outcomes{"cached_denial": 3000}, calls: 600}, Webhook, "had allowed before"},
		"slots held by stalls":              {minute{fresh: outcomes{"queue_timeout": 500, "deadline": 6}, late: 6}, Webhook, ""},
		"access failing":                    {minute{known: nodes, fresh: outcomes{"denied": 900}, access: outcomes{"deadline": 9}, calls: 1900, late: 9}, Webhook, ""},
		"service accounts stall":            {minute{known: nodes, fresh: outcomes{"allowed": 120}, doubtful: stalling, calls: 1170, late: 50}, Flood, "are being served"},
		"junk fills the slots":              {minute{known: nodes, fresh: outcomes{"denied": 300, "allowed": 100, "queue_timeout": 1500}, calls: 1400}, Flood, ""},
		"stalls at a small cap":             {minute{known: nodes, doubtful: outcomes{"deadline": 1, "queue_timeout": 900}, calls: 1000, late: 1}, Flood, ""},
		"valid service accounts":            {minute{doubtful: outcomes{"allowed": 90, "denied": 2, "queue_timeout": 900}, calls: 92}, Limits, ""},
		"one blip":                          {minute{known: nodes, fresh: outcomes{"upstream_error": 1}, calls: 1001, failed: 1}, None, "1 failed"},
		"only denials":                      {minute{doubtful: outcomes{"denied": 900}, calls: 900}, Flood, "None was allowed"},
		"a burst of logins":                 {minute{fresh: outcomes{"allowed": 900, "denied": 60, "queue_full": 400}, calls: 960}, Limits, "maxQueue"},
		"sheds and one blip":                {minute{fresh: outcomes{"allowed": 900, "upstream_error": 1, "queue_timeout": 400}, calls: 901, failed: 1}, Limits, "maxConcurrent"},
		"sheds behind stale":                {minute{known: outcomes{"allowed": 60, "stale_allow": 90}, staleCauses: outcomes{"rate_limited": 90}, calls: 60}, Limits, "maxPerSecond"},
		"a wrong canary":                    {minute{known: nodes, condition: wrongCanary}, Setup, ""},
		"the same, in a flood":              {minute{known: nodes, doubtful: stalling, condition: wrongCanary}, Flood, ""},
		"not reviews":                       {minute{fresh: outcomes{"bad_request": 9}}, Callers, ""},
		"a hung replica holds the slots":    {minute{fresh: outcomes{"allowed": 600, "deadline": 8, "queue_timeout": 900}, calls: 600, late: 8}, Webhook, "hold the slots"},
		"the same, since before the minute": {minute{fresh: outcomes{"allowed": 600, "queue_timeout": 900}, calls: 600, abandoned: 6}, Webhook, "hold the slots"},
		"valid nodes start at once":         {minute{fresh: outcomes{"allowed": 100, "deadline": 300, "queue_full": 4000}, calls: 400, late: 300}, Webhook, ""},
		"a bad token a second":              {minute{known: outcomes{"cached_allow": 9}, fresh: outcomes{"denied": 60}, calls: 60}, None, ""},
		"errors that were retried":          {minute{fresh: outcomes{"allowed": 800}, calls: 1000, failed: 200, retried: 200}, Webhook, "retries made up"},
		"junk that a rule refuses":          {minute{known: nodes, doubtful: outcomes{"refused": 1800}, calls: 1000}, Flood, "Refuse rules kept 1800 reviews"},
		"an outage behind staleAfter":       {minute{known: outcomes{"stale_allow": 90}, staleCauses: outcomes{"refreshing": 90}, calls: 99, failed: 99, retried: 9}, Webhook, "99 failed."},
		"a panic":                           {minute{known: nodes, fresh: outcomes{"internal_error": 1}}, Bug, ""},
	} {
		if got := Judge(c.snapshot()); got.Trouble != c.want || !strings.Contains(got.Detail+got.Next, c.says) {
			t.Errorf("%s: got %+v, want %s and %q", name, got, c.want, c.says)
		}
	}
}

func TestFailuresAtOneReplicaAreNotTheWebhooks(t *testing.T) {
	for name, c := range map[string]struct {
		before, now [2]uint64
		want        Trouble
	}{
		"one was taken back":           {now: [2]uint64{0, 20}, want: Replica},
		"the other failed long ago":    {before: [2]uint64{90, 0}, now: [2]uint64{90, 20}, want: Replica},
		"both fail":                    {now: [2]uint64{10, 10}, want: Webhook},
		"both fail, as one did before": {before: [2]uint64{0, 900}, now: [2]uint64{10, 910}, want: Webhook},
	} {
		s := minute{fresh: outcomes{"allowed": 800}, calls: 820, failed: 20, retried: 20}.snapshot()
		s.Then.ReplicaFailures = map[string]uint64{"a:1": c.before[0], "b:1": c.before[1]}
		s.Gate.Replicas = []breaker.ReplicaSnapshot{{Address: "a:1", Failures: c.now[0]}, {Address: "b:1", Failures: c.now[1]}}
		if got := Judge(s); got.Trouble != c.want || strings.Contains(got.Detail, "b:1") != (c.want == Replica) {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
	}
}

func TestHandshakesAreBlamedOnlyWhenTheyOutnumberReviews(t *testing.T) {
	for _, c := range []struct {
		was             Trouble
		failed, reviews uint64
		want            Trouble
	}{
		{Idle, 0, 0, Idle}, {Idle, 1, 0, Handshakes}, {Idle, 3, 500, Idle},
		{None, 2, 1, None}, {None, 90, 10, Handshakes}, {Webhook, 90, 10, Webhook},
	} {
		if got := (Verdict{Trouble: c.was}).WithHandshakes(c.failed, c.reviews, "EOF"); got.Trouble != c.want {
			t.Errorf("%+v: got %s", c, got.Trouble)
		}
	}
}

func TestForecast(t *testing.T) {
	for _, c := range []struct {
		seen stats.Observed
		want Safety
		says string
	}{
		{stats.Observed{}, TooEarly, "TOO EARLY"},
		{stats.Observed{Reviews: 99}, TooEarly, "100 reviews"},
		{stats.Observed{Reviews: 150, WouldFail: 140}, TooEarly, "that the webhook answers"},
		{stats.Observed{Reviews: 5000, WouldFail: 900, WouldFailMore: 5}, Safe, "Of 5000 reviews, it would have failed 5 "},
		{stats.Observed{Reviews: 50, WouldFail: 14, WouldFailMore: 14}, Unsafe, "(28.0%). Raise or unset limits.maxConcurrent"},
		{stats.Observed{Reviews: 1000, OverDeadline: 50, WouldFail: 50, WouldFailMore: 50}, Unsafe, "Raise the deadline"},
	} {
		if got := forecast(c.seen); got.Safety != c.want || !strings.Contains(got.Detail, c.says) {
			t.Errorf("%+v: got %+v", c.seen, got)
		}
	}
}
