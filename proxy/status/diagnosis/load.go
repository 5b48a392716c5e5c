package diagnosis

import (
	"fmt"
	"math"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/status"
)

// The rules that blame the callers, or Breakwater.

const (
	// floodMinimum keeps a few clients with expired tokens from being a flood.
	floodMinimum = 50
	// floodRate is how many bad tokens a second are a flood even if they crowd nobody out.
	floodRate = 10
)

func (t *traffic) flood() *status.Diagnosis {
	unanswered := t.Unproven.Unanswered()
	// The gate also sees junk that looks like the users' own tokens, by how it hangs.
	if t.Flooded {
		unanswered = t.strangers.Unanswered()
	}
	// A token that gets no verdict is junk only if others have been allowed meanwhile.
	amongAllows := t.Verdicts.Allowing() && !t.Verdicts.Stopped
	if !amongAllows {
		unanswered = 0
	}
	junk := t.strangers.Denied + t.strangers.Refused + unanswered
	crowds := t.all.Shed >= handful || float64(junk) >= floodRate*t.seconds()
	many := junk >= floodMinimum && (unanswered >= handful || crowds && junk > t.strangers.Passed)
	flooded := many && !t.suffers() || t.Flooded && amongAllows && junk >= handful
	if !flooded || t.fewSources() != nil && t.strangers.Failed > t.strangers.Denied {
		return nil
	}
	harm := "Known users are being served."
	if t.known.Unanswered() > 0 {
		harm = "They are crowding out known users."
	}
	const findSender = "Find the sender by the 401s in kube-apiserver's audit log."
	if refused := t.strangers.Refused; 10*refused >= 9*junk {
		return say(status.TroubleFlood, findSender, "Refuse rules kept %s from the webhook in %s. %s", status.Count(refused, "review"), t.window(), harm)
	}
	return say(status.TroubleFlood, findSender+" If the tokens share an issuer or prefix, add a refuse rule.",
		"Of %s of unknown tokens in %s, %d were denied and %d got no answer. %s",
		status.Count(t.strangers.Total(), "review"), t.window(), t.strangers.Denied, t.strangers.Unanswered(), harm)
}

func (t *traffic) quota() *status.Diagnosis {
	if t.Recent.Throttled < handful || 2*t.Recent.Throttled <= t.Recent.Failed {
		return nil
	}
	wanted := float64(t.all.Total()-t.all.Cached) / t.seconds()
	return say(status.TroubleLimits, fmt.Sprintf("Raise the webhook's quota. Reviews came at %.0f a second, on average.%s", math.Ceil(wanted), t.cacheAdvice()),
		"The webhook answered %s with HTTP 429 in %s, so calls are being spaced out.", status.Count(t.Recent.Throttled, "call"), t.window())
}

// delays is for reviews that were shed or ran out of time. Either more came than
// before, or the webhook has slowed; if neither, they never did fit.
func (t *traffic) delays() *status.Diagnosis {
	unserved := t.good.Unanswered()
	if !t.Verdicts.Allowing() { // then junk cannot be told from users
		unserved = t.all.Unanswered()
	}
	hurt := t.good.Shed > 0 || unserved >= 3 && (100*unserved > t.good.Passed || t.suffers())
	if !hurt && (t.Recent.Late < handful || 10*t.Recent.Late < t.Recent.Took.Count) {
		return nil
	}
	expected := t.Calm.Rate * t.seconds()
	extra := float64(t.all.Total()-t.all.Cached) - expected
	surge := t.Calm.Rate > 0 && extra > 3*math.Sqrt(expected) && 2*extra > float64(unserved)
	slowed := t.Calm.Seconds > 0 && t.Recent.Took.Mean() > 1.5*t.Calm.Seconds
	heldBack := t.all.Shed > 0 || t.Gate.Backlog || t.Recent.Waits.Quantile(0.9) > time.Second.Seconds()
	// Calls that never end are neither late nor slow yet, but fewer are answered than before.
	keepsUp := float64(t.Recent.Took.Count) > expected-3*math.Sqrt(expected)
	sound := keepsUp && !slowed && 100*t.Recent.Late <= t.Recent.Took.Count && t.Gate.Stalled == 0
	switch {
	case hurt && heldBack && (surge || sound):
		return say(status.TroubleLimits, t.loadAdvice(unserved),
			"The webhook answers, usually within %s, but %s did not get a turn in %s.", t.latency(0.5), status.Count(unserved, "review"), t.window())
	case !hurt && surge:
		return nil
	case slowed:
		return t.blameWebhook(fmt.Sprintf("%s A call takes %s on average, up from %s.", t.callCounts(), status.Roughly(t.Recent.Took.Mean()), status.Roughly(t.Calm.Seconds)))
	default:
		return t.blameWebhook(t.callCounts())
	}
}

func (t *traffic) faults() *status.Diagnosis {
	if n := t.outcomes[event.InternalError]; n > 0 {
		return say(status.TroubleBug, "The log has the stack.", "%s hit an internal error in %s.", status.Count(n, "review"), t.window())
	}
	for _, c := range t.Conditions {
		if c.Failing() && c.OurSetup() {
			return say(status.TroubleSetup, "", "%s.", c.Message)
		}
	}
	if t.all.Malformed*2 > t.all.Total() {
		return say(status.TroubleCallers, "See what is calling the listener, and that it sends JSON reviews.",
			"%d of %s in %s could not be read as reviews.", t.all.Malformed, status.Count(t.all.Total(), "request"), t.window())
	}
	return nil
}
