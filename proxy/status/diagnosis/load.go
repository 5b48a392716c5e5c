package diagnosis

import (
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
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
	junk, unanswered := t.strangers.Denied, t.Callers.Unproven.Failed+t.Callers.Unproven.Shed
	// A token that gets no verdict is junk only if others have been allowed meanwhile.
	if t.Callers.Allowing && !t.Callers.Streak.LastAllow.Before(t.Callers.FailingSince) {
		junk += unanswered
	}
	crowding := t.all.Shed+unanswered >= handful
	fewKeepFailing := t.Callers.FailingSources > 0 && t.strangers.Failed > t.strangers.Denied
	if t.suffers() || fewKeepFailing || junk < floodMinimum || junk <= t.strangers.Passed || !crowding && float64(junk) < floodRate*t.seconds() {
		return nil
	}
	harm := "Known users are being served."
	if t.known.Shed > 0 {
		harm = "They are crowding out known users."
	}
	const findSender = "Find the sender by the 401s in kube-apiserver's audit log."
	if refused := t.outcomes[event.Refused]; 10*refused >= 9*junk {
		return say(status.TroubleFlood, findSender, "Refuse rules kept %s from the webhook in %s. %s", count(refused, "review"), t.window(), harm)
	}
	return say(status.TroubleFlood, findSender+" If the tokens share an issuer or prefix, add a refuse rule.",
		"Of %s of unknown tokens in %s, %d were denied and %d got no answer. %s",
		count(t.strangers.Total, "review"), t.window(), t.strangers.Denied, t.strangers.Failed+t.strangers.Shed, harm)
}

// overload is reviews that were shed, or that used up their time waiting for a slot.
func (t *traffic) overload() *status.Diagnosis {
	unserved := t.all.Shed + t.outcomes[event.Deadline] - min(t.outcomes[event.Deadline], t.calls.Late)
	if t.all.Shed == 0 && unserved < handful {
		return nil
	}
	return say(status.TroubleLimits, t.loadAdvice(unserved), "The webhook answers in time, usually within %s, but we shed %s in %s.", t.latency(0.5), count(unserved, "review"), t.window())
}

func (t *traffic) faults() *status.Diagnosis {
	if n := t.outcomes[event.InternalError]; n > 0 {
		return say(status.TroubleBug, "The log has the stack.", "%s hit an internal error in %s.", count(n, "review"), t.window())
	}
	for _, c := range t.Conditions {
		if c.Failing() && stats.OurSetup(c) {
			return say(status.TroubleSetup, "", "%s.", c.Message)
		}
	}
	if t.all.Malformed*2 > t.all.Total {
		return say(status.TroubleCallers, "See what is calling the listener, and that it sends JSON reviews.",
			"%d of %s in %s could not be read as reviews.", t.all.Malformed, count(t.all.Total, "request"), t.window())
	}
	return nil
}
