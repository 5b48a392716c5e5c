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

// Any matches every review.
func Any(Labels) bool { return true }

// Calls counts the calls for one kind of review.
type Calls struct {
	Took                  metrics.Reading
	Failed, Late, Retried uint64
	// Throttled is the part of Failed that got a 429.
	Throttled uint64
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
		sum.Throttled += calls.Throttled - before.Throttled
		sum.Late += calls.Late - before.Late
		sum.Retried += calls.Retried - before.Retried
	}
	return sum
}

// WaitsSince adds up the waits for a slot since then.
func (c *Counts) WaitsSince(then *Counts) (sum metrics.Reading) {
	for flow, waits := range c.Waits {
		sum.AddSince(waits, then.Waits[flow])
	}
	return sum
}

// Calm is how things go while no review waits or fails. It stands still in trouble,
// so the diagnosis can ask which has changed: the load or the webhook.
type Calm struct {
	// Rate is a second's reviews that miss the cache, and Seconds the mean time of a call.
	Rate, Seconds float64
	samples       float64
}

// calmMemory is how many marks Calm follows: about five minutes of them.
const calmMemory = 60

func (c *Calm) learn(now, then *Counts) {
	ended, calls := now.OutcomesSince(then, Any).Summary(), now.CallsSince(then).Took
	if calls.Count == 0 || 20*(ended.Failed+ended.Shed) > ended.Total {
		return
	}
	c.samples = min(c.samples+1, calmMemory)
	c.Rate += (float64(ended.Total-ended.Cached)/now.At.Sub(then.At).Seconds() - c.Rate) / c.samples
	c.Seconds += (calls.Mean() - c.Seconds) / c.samples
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
