package stats

import (
	"slices"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/metrics"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

// Counts are a webhook's totals at one moment.
type Counts struct {
	At       time.Time
	Reviews  map[Labels]uint64
	Calls    [review.KindCount]Calls
	Waits    [breaker.FlowCount]metrics.Histogram
	Observed status.Observed
	Gate     breaker.Snapshot
}

// Labels are what reviews are counted by.
type Labels struct {
	Kind    review.Kind
	Flow    breaker.Flow
	Outcome event.Outcome
	// Cause is the failure that a stale allow stood in for.
	Cause event.Outcome
}

// Calls counts the calls for one kind of review.
type Calls struct {
	Took                  metrics.Histogram
	Failed, Late, Retried uint64
	// Throttled is the part of Failed that got a 429.
	Throttled uint64
}

// Span is what has happened between two moments.
type Span struct {
	Seconds float64
	Reviews map[Labels]uint64
	// Outcomes sums Reviews, and Causes the stale allows among them.
	Outcomes, Causes status.Outcomes
	Calls            Calls
	Waits            metrics.Histogram
}

// Since returns what has happened since then.
func (c *Counts) Since(then *Counts) *Span {
	s := &Span{Seconds: c.At.Sub(then.At).Seconds(), Reviews: map[Labels]uint64{}, Outcomes: status.Outcomes{}, Causes: status.Outcomes{}}
	for labels, total := range c.Reviews {
		if n := total - then.Reviews[labels]; n > 0 {
			s.Reviews[labels] = n
			s.Outcomes[labels.Outcome] += n
			s.Causes[labels.Cause] += n
		}
	}
	delete(s.Causes, "")
	for kind := range c.Calls {
		now, before := &c.Calls[kind], &then.Calls[kind]
		s.Calls.Took.AddSince(&now.Took, &before.Took)
		s.Calls.Failed += now.Failed - before.Failed
		s.Calls.Throttled += now.Throttled - before.Throttled
		s.Calls.Late += now.Late - before.Late
		s.Calls.Retried += now.Retried - before.Retried
	}
	for flow := range c.Waits {
		s.Waits.AddSince(&c.Waits[flow], &then.Waits[flow])
	}
	return s
}

// Of counts the reviews of one kind in the given flows, or in any if none is given.
func (s *Span) Of(kind review.Kind, flows ...breaker.Flow) status.Outcomes {
	outcomes := status.Outcomes{}
	for labels, n := range s.Reviews {
		if labels.Kind == kind && (len(flows) == 0 || slices.Contains(flows, labels.Flow)) {
			outcomes[labels.Outcome] += n
		}
	}
	return outcomes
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

func (c *Calm) learn(s *Span, gate breaker.Snapshot) {
	ended := s.Outcomes.Tally()
	queued := slices.ContainsFunc(gate.Lanes, func(l breaker.LaneSnapshot) bool { return l.Queued > 0 })
	if queued || s.Calls.Took.Count == 0 || 20*(ended.Failed+ended.Shed) > ended.Total() {
		return
	}
	c.samples = min(c.samples+1, calmMemory)
	c.Rate += (float64(ended.Total()-ended.Cached)/s.Seconds - c.Rate) / c.samples
	c.Seconds += (s.Calls.Took.Mean() - c.Seconds) / c.samples
}
