package diagnosis

import (
	"fmt"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status/health"
)

// tally groups outcomes by what they say of the webhook and of us.
type tally struct {
	total uint64
	// answered is the webhook's own timely replies, less denials.
	answered, cached, denied uint64
	// failed is the webhook's doing, and shed is ours. Each includes the stale
	// allows that stood in for it.
	failed, shed uint64
	malformed    uint64
}

func (t *tally) add(outcome event.Outcome, n uint64) {
	switch outcome {
	case event.Allowed, event.NoOpinion, event.Forwarded:
		t.answered += n
	case event.CachedAllow, event.CachedNoOpinion:
		t.cached += n
	case event.Denied, event.CachedDenial, event.Refused:
		t.denied += n
	case event.BadRequest, event.BadMethod, event.SlowBody, event.TooLarge:
		t.malformed += n
	default:
		if outcome.Failed() {
			t.failed += n
		} else if outcome.Shed() {
			t.shed += n
		}
	}
}

// suffers is true when over a tenth of what needed the webhook did not get its answer.
func (t tally) suffers() bool { return t.failed*10 > t.answered+t.denied }

// traffic is a webhook's recent reviews, parted by who sent them.
type traffic struct {
	*stats.Snapshot
	calls stats.Calls
	// outcomes counts a stale allow as the failure that it stood in for.
	outcomes map[event.Outcome]uint64
	all      tally
	// known is tokens with a standing allow, and strangers is all other tokens.
	known, strangers tally
	// doubtful is the part of strangers in that flow.
	doubtful tally
	// otherKinds come from users who are already authenticated.
	otherKinds tally
	// busy has the lanes that had a review.
	busy map[breaker.Lane]bool
}

func trafficOf(s *stats.Snapshot) *traffic {
	t := &traffic{Snapshot: s, calls: s.Now.CallsSince(&s.Then), outcomes: map[event.Outcome]uint64{}, busy: map[breaker.Lane]bool{}}
	for labels, n := range s.Now.Reviews {
		if n -= s.Then.Reviews[labels]; n == 0 {
			continue
		}
		into := []*tally{&t.all, &t.strangers}
		switch {
		case labels.Kind != review.TokenReview:
			into[1] = &t.otherKinds
		case labels.Flow == breaker.Known:
			into[1] = &t.known
		case labels.Flow == breaker.Doubtful:
			into = append(into, &t.doubtful)
		}
		for _, tally := range into {
			tally.total += n
			tally.add(labels.Outcome, n)
		}
		t.outcomes[labels.Outcome] += n
		t.busy[breaker.Lane{Class: breaker.Class(labels.Kind), Flow: labels.Flow}] = true
	}
	for cause, n := range s.Now.Stale {
		n -= s.Then.Stale[cause]
		t.all.add(cause, n)
		t.known.add(cause, n)
		t.outcomes[cause] += n
	}
	return t
}

func (t *traffic) seconds() float64 { return max(t.Now.At.Sub(t.Then.At).Seconds(), 1) }

func (t *traffic) window() string { return fmt.Sprintf("the last %.0fs", t.seconds()) }

// condition is zero if the webhook has no such condition.
func (t *traffic) condition(name health.Type) health.Condition {
	for _, c := range t.Conditions {
		if c.Type == name {
			return c
		}
	}
	return health.Condition{}
}
