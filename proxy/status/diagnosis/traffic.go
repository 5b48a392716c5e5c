package diagnosis

import (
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
	calls stats.Calls
	// outcomes and all count a stale allow as the failure that it stood in for.
	outcomes status.Outcomes
	all      status.Summary
	// known is tokens with a standing allow, strangers all other tokens, and
	// otherKinds what is asked about users who are already authenticated.
	known, strangers, otherKinds status.Summary
	// good is the good reviews that needed the webhook. One that got a stale allow has not failed.
	good status.Summary
	// covered is the failures that stale allows stood in for.
	covered status.Summary
}

func trafficOf(s *stats.Snapshot) *traffic {
	since := func(matches func(stats.Labels) bool) status.Outcomes { return s.Now.OutcomesSince(&s.Then, matches) }
	t := &traffic{
		Snapshot: s, calls: s.Now.CallsSince(&s.Then), outcomes: since(stats.Any),
		known:      since(func(l stats.Labels) bool { return l.Kind == review.TokenReview && l.Flow == breaker.Known }).Summary(),
		strangers:  since(func(l stats.Labels) bool { return l.Kind == review.TokenReview && l.Flow != breaker.Known }).Summary(),
		otherKinds: since(func(l stats.Labels) bool { return l.Kind != review.TokenReview }).Summary(),
	}
	causes := s.Now.StaleSince(&s.Then)
	for cause, n := range causes {
		t.outcomes[cause] += n
	}
	delete(t.outcomes, event.StaleAllow)
	t.all, t.covered = t.outcomes.Summary(), causes.Summary()
	proven := s.Callers.Proven
	t.good = status.Summary{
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

func (t *traffic) seconds() float64 { return max(t.Now.At.Sub(t.Then.At).Seconds(), 1) }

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
