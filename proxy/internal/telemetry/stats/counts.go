package stats

import (
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/metrics"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

// Counts are a webhook's totals at one moment.
type Counts struct {
	At      time.Time
	Reviews map[Labels]uint64
	// Stale counts stale allows by the failure that they stood in for.
	Stale    map[event.Outcome]uint64
	Calls    [review.KindCount]Calls
	Waits    [breaker.FlowCount]metrics.Reading
	Observed status.Observed
	// ReplicaFailures is by address. Only a Mark has it; a Snapshot has the gate's own.
	ReplicaFailures map[string]uint64
}

// Labels are what reviews are counted by.
type Labels struct {
	Kind    review.Kind
	Flow    breaker.Flow
	Outcome event.Outcome
}

// Calls counts the calls for one kind of review.
type Calls struct {
	Took                  metrics.Reading
	Failed, Late, Retried uint64
}

// OutcomesSince counts, by outcome, the reviews since then that match.
func (c *Counts) OutcomesSince(then *Counts, matches func(Labels) bool) status.Outcomes {
	outcomes := status.Outcomes{}
	for labels, n := range c.Reviews {
		if n -= then.Reviews[labels]; n > 0 && matches(labels) {
			outcomes[labels.Outcome] += n
		}
	}
	return outcomes
}

// StaleSince counts the stale allows since then, by cause.
func (c *Counts) StaleSince(then *Counts) status.Outcomes {
	causes := status.Outcomes{}
	for cause, n := range c.Stale {
		if n > then.Stale[cause] {
			causes[cause] = n - then.Stale[cause]
		}
	}
	return causes
}

// CallsSince adds up the calls of every kind since then.
func (c *Counts) CallsSince(then *Counts) (sum Calls) {
	for kind, calls := range c.Calls {
		before := then.Calls[kind]
		sum.Took.AddSince(calls.Took, before.Took)
		sum.Failed += calls.Failed - before.Failed
		sum.Late += calls.Late - before.Late
		sum.Retried += calls.Retried - before.Retried
	}
	return sum
}

// CallsEnded is the number of calls that have told us of the webhook's health.
func (c *Counts) CallsEnded() (n uint64) {
	for i := range c.Calls {
		n += c.Calls[i].Took.Count
	}
	return n
}

// Saw reports whether any review of a kind has come.
func (c *Counts) Saw(kind review.Kind) bool {
	return len(c.OutcomesSince(new(Counts), func(l Labels) bool { return l.Kind == kind })) > 0
}

// Shows reports whether a lane is worth listing: the token flows always, and
// any other once it has been seen.
func (c *Counts) Shows(lane breaker.LaneSnapshot) bool {
	kind := review.Kind(lane.Class)
	if kind == review.TokenReview || kind == review.Unknown {
		return kind == review.TokenReview
	}
	for labels := range c.Reviews {
		if labels.Kind == kind && labels.Flow == lane.Flow {
			return true
		}
	}
	return lane.InUse+lane.Queued > 0
}
