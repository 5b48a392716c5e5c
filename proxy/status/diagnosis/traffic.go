package diagnosis

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/health"
)

// traffic is a webhook's recent reviews, parted by who sent them.
type traffic struct {
	*stats.Snapshot
	calls *stats.Calls
	// outcomes and all count a stale allow as the failure that it stood in for.
	outcomes status.Outcomes
	all      status.Tally
	// known is tokens with a standing allow, strangers all other tokens, and
	// otherKinds what is asked about users who are already authenticated.
	known, strangers, otherKinds status.Tally
	// good is the good reviews that needed the webhook. One that got a stale allow has not failed.
	good status.Tally
	// covered is the failures that stale allows stood in for.
	covered status.Tally
}

func trafficOf(s *stats.Snapshot) *traffic {
	r := s.Recent
	t := &traffic{Snapshot: s, calls: &r.Calls, outcomes: status.Outcomes{}, covered: r.Causes.Tally()}
	for labels, n := range r.Reviews {
		t.outcomes[cmp.Or(labels.Cause, labels.Outcome)] += n
		switch ended := status.TallyOf(labels.Outcome, n); {
		case labels.Kind != review.TokenReview:
			t.otherKinds.Add(ended)
		case labels.Flow == breaker.Known:
			t.known.Add(ended)
		default:
			t.strangers.Add(ended)
		}
	}
	t.all = t.outcomes.Tally()
	t.all.Stale = t.outcomes[event.Refreshing]
	proven := s.Callers.Proven
	t.good = status.Tally{
		Passed: proven.Passed + t.otherKinds.Passed + t.otherKinds.Denied,
		Failed: proven.Failed + t.otherKinds.Failed,
		Shed:   proven.Shed + t.otherKinds.Shed + t.covered.Shed,
	}
	return t
}

// suffers is true when the webhook fails over a tenth of the good reviews, or of those that are not for tokens.
func (t *traffic) suffers() bool {
	return t.good.Failed*10 > t.good.Passed || t.otherKinds.Failed*10 > t.otherKinds.Passed+t.otherKinds.Denied
}

func (t *traffic) seconds() float64 { return max(t.Recent.Seconds, 1) }

func (t *traffic) window() string { return fmt.Sprintf("the last %.0fs", t.seconds()) }

// latency is a quantile of the recent calls, to two figures.
func (t *traffic) latency(q float64) time.Duration { return status.Roughly(t.calls.Took.Quantile(q)) }

// silent means that the webhook has ceased to answer good reviews. With few users no
// circuit opens, and stale allows may hide every failure.
func (t *traffic) silent() bool {
	return t.Condition(health.Answers).Failing() && (t.CircuitOpen() && t.good.Failed+t.covered.Failed > 0 || t.covered.Failed > t.known.Passed)
}

// affected leaves out junk, whose bearers get a 401 whatever happens.
func (t *traffic) affected() string {
	lockedOut := t.known.Failed + t.known.Shed
	logins := t.Callers.Proven.Failed + t.Callers.Proven.Shed
	if !t.Callers.Allowing { // then junk cannot be told from users
		logins = lockedOut + t.strangers.Failed + t.strangers.Shed
	}
	var parts []string
	add := func(n uint64, noun, fate string) {
		if n > 0 {
			parts = append(parts, count(n, noun)+" "+fate)
		}
	}
	add(lockedOut, "request", "of known users got a 401")
	fate := "got a 401"
	if t.Flooded {
		fate += ", counting any junk that looks like one"
	}
	add(logins-min(logins, lockedOut), "new login", fate)
	add(t.otherKinds.Failed+t.otherKinds.Shed, "access or admission review", "got no answer from the webhook")
	add(t.covered.Failed+t.covered.Shed, "request", "got in on a stale answer")
	return strings.Join(parts, "; ")
}
