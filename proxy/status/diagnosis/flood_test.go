package diagnosis

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

// story tells a real recorder of events in their order, which is what the rule rests on.
type story struct {
	*stats.Recorder
	gate breaker.Snapshot
	sent int
}

type step func(*story)

// tokens ends the reviews of n new tokens of a family.
func tokens(n int, prefix string, outcome event.Outcome) step {
	return func(s *story) {
		for range n {
			s.sent++
			token := review.NewToken(fmt.Sprint(prefix, s.sent, "/Zk3vQ8rT1mXw7LpB5nYc2HdJ9sGa4EuF"))
			s.Request(&event.Request{Review: review.Review{Kind: review.TokenReview, Token: token}, Flow: breaker.New, Outcome: outcome})
		}
	}
}

// gateSees sets whether most new tokens hang, and the circuit.
func gateSees(hanging bool, circuit breaker.State) step {
	return func(s *story) {
		s.gate = breaker.Snapshot{Flooded: hanging, Lanes: []breaker.LaneSnapshot{{State: circuit}}}
	}
}

// during repeats some steps every five seconds.
func during(d time.Duration, steps ...step) step {
	return func(s *story) {
		for range d / (5 * time.Second) {
			time.Sleep(5 * time.Second)
			for _, do := range steps {
				do(s)
			}
			s.Mark(s.gate)
		}
	}
}

// Each pair differs in one thing, which must turn the diagnosis.
func TestWhatTellsAFloodFromAnOutage(t *testing.T) {
	const flood, outage = status.TroubleFlood, status.TroubleWebhook
	login, logins := tokens(1, "user-", event.Allowed), tokens(100, "user-", event.Allowed)
	usersFail := func(n int) step { return tokens(n, "user-", event.Deadline) }
	junk := func(n int) step { return tokens(n, "junk-", event.Deadline) }
	hanging, calm, open := gateSees(true, breaker.Closed), gateSees(false, breaker.Closed), gateSees(false, breaker.Open)
	for _, c := range []struct {
		name  string
		steps []step
		want  status.Trouble
	}{
		{"lookalikes hang, and a user is allowed meanwhile", []step{login, hanging, usersFail(60), login}, flood},
		{"nobody is allowed meanwhile", []step{login, hanging, usersFail(60)}, outage},
		{"nobody is, and some are denied", []step{login, hanging, usersFail(60), tokens(9, "junk-", event.Denied)}, outage},
		{"the gate sees no flood", []step{login, usersFail(60), login}, outage},

		{"five lookalikes", []step{login, hanging, usersFail(5), login}, flood},
		{"four", []step{login, hanging, usersFail(4), login}, outage},

		{"the allow was four minutes ago", []step{hanging, usersFail(9), login, during(4*time.Minute, usersFail(9))}, flood},
		{"six", []step{hanging, usersFail(9), login, during(6*time.Minute, usersFail(9))}, outage},

		{"failures go on after a short pause", []step{hanging, usersFail(9), login, during(30 * time.Second), usersFail(60)}, flood},
		{"they begin afresh after a long one", []step{hanging, usersFail(9), login, during(90 * time.Second), usersFail(60)}, outage},

		{"the gate saw it within the minute", []step{hanging, during(5 * time.Second), calm, during(10*time.Second, usersFail(30), login)}, flood},
		{"it saw it before that", []step{hanging, during(5 * time.Second), calm, during(70*time.Second, usersFail(30), login)}, outage},
		{"a circuit has opened since", []step{hanging, during(5 * time.Second), open, during(5 * time.Second), calm, usersFail(60), login}, outage},
		{"a circuit is open now", []step{hanging, during(5 * time.Second), usersFail(60), login, open}, outage},

		{"junk hangs, and a tenth as many users fail as pass", []step{junk(50), usersFail(10), logins}, flood},
		{"more fail", []step{junk(50), usersFail(11), logins}, outage},
		{"there is too little junk", []step{junk(49), usersFail(10), logins}, outage},
		{"the users passed before it began", []step{logins, junk(50), usersFail(10)}, outage},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &story{Recorder: stats.NewRecorder()}
			for _, do := range c.steps {
				do(s)
			}
			snapshot := &stats.Snapshot{Gate: s.gate}
			s.Read(snapshot)
			if got := Judge(snapshot); got.Trouble != c.want {
				t.Errorf("%s: got %s (%s), want %s", c.name, got.Trouble, got.Detail, c.want)
			}
		})
	}
}
