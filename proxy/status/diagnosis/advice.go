package diagnosis

import (
	"fmt"
	"math"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/health"
)

// Advice names a key only if that key is what stands in the way, and gives a number.

// lateAdvice is for a webhook whose calls fail or are late.
func (t *traffic) lateAdvice() string {
	deadline, slowest := t.Settings.Deadline, t.latency(0.99)
	answeredLate := t.Recent.Late > 2*t.Recent.Failed && t.latency(0.9) > deadline.Value && slowest < t.Settings.Upstream.Timeout/2
	switch {
	case !deadline.Auto && answeredLate:
		return fmt.Sprintf("Its answers take up to %s. If that is normal, raise deadline from %s to %s, or set it to auto.",
			slowest, deadline.Value, (slowest*3/2 + time.Second).Truncate(time.Second))
	case t.Gate.Stalled > 0 && t.answers.Status == health.True:
		return fmt.Sprintf("Look for a hung worker or replica: it has %s unanswered while it answers later ones. %s", status.Count(t.Gate.Stalled, "call"), tryDoctor)
	default:
		return tryDoctor
	}
}

// loadAdvice is for a healthy webhook, of which so many reviews were not asked.
func (t *traffic) loadAdvice(unserved uint64) string {
	limits, calls := t.Settings.Limits, float64(t.Recent.Took.Count)
	// Growth is in steps of two to four: a burst says little of what would have been enough.
	growth := min(max(math.Ceil(1+float64(unserved)/max(calls, 1)), 2), 4)
	drained := time.Duration(limits.MaxQueue/max(t.Gate.WorkingLimit, 1)) * t.latency(0.5)
	switch {
	case 2*t.outcomes[event.AtCapacity] > unserved:
		return "Too many requests or large bodies were held at once. Find what sends them, or double GOMEMLIMIT and the memory limit with it."
	case 2*t.outcomes[event.RateLimited] > unserved:
		return fmt.Sprintf("Raise limits.maxPerSecond from %g to %.0f, if the webhook's quota allows.%s", limits.MaxPerSecond,
			math.Ceil(max(limits.MaxPerSecond*growth, (calls+float64(unserved))/t.seconds())), t.cacheAdvice())
	case 2*t.outcomes[event.QueueFull] > unserved && 2*drained < t.Settings.Deadline.Value:
		return fmt.Sprintf("Raise limits.maxQueue from %d to %.0f: a full queue clears in about %s.", limits.MaxQueue, float64(limits.MaxQueue)*growth, drained)
	case 2*t.outcomes[event.QueueTimeout] > unserved && !limits.MaxQueueWait.Auto:
		return fmt.Sprintf("Set limits.maxQueueWait, now %s, to auto. %s", limits.MaxQueueWait.Value, t.capAdvice(int(growth)))
	default:
		return t.capAdvice(int(growth)) + t.cacheAdvice()
	}
}

func (t *traffic) capAdvice(growth int) string {
	const proviso = ", if the webhook has that many workers."
	replicas := max(len(t.Gate.Replicas), 1)
	ceiling := max(t.Gate.Limit, t.Gate.GrowTo) / replicas
	switch limits := t.Settings.Limits; {
	case !limits.MaxConcurrent.Auto && t.Gate.GrowTo <= t.Gate.Limit:
		return fmt.Sprintf("Raise limits.maxConcurrent from %d to %d%s", ceiling, ceiling*growth, proviso)
	case t.Gate.WorkingLimit >= t.Gate.GrowTo && limits.GrowTo.Auto:
		return fmt.Sprintf("limits.growTo is auto, which stops at %d calls at once. Set it to %d%s", ceiling, ceiling*growth, proviso)
	case t.Gate.WorkingLimit >= t.Gate.GrowTo:
		return fmt.Sprintf("Raise limits.growTo from %d to %d%s", ceiling, ceiling*growth, proviso)
	default:
		return fmt.Sprintf("No limit that you set is in the way: calls at once grow until the webhook slows down. "+
			"If this load is usual, give it %d times the workers or replicas.", growth)
	}
}

// cacheAdvice is empty unless most calls only confirm a token that was allowed before.
func (t *traffic) cacheAdvice() string {
	ttl := t.Settings.Cache.AllowTTL
	if 2*t.known.Passed <= t.Recent.Took.Count {
		return ""
	}
	return fmt.Sprintf(" Or raise cache.allowTTL from %s to %s, which also delays revocations.", ttl, max(2*ttl, 10*time.Second))
}
