package diagnosis

import (
	"fmt"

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

// notAFlood finds the other reasons why unknown tokens may be faring badly.
func (t *traffic) notAFlood() bool {
	e := t.Callers
	goodOnesToo := t.known.suffers() || t.otherKinds.suffers() || e.Silence > t.Deadline
	fewKeepFailing := e.FailingSources > 0 && t.strangers.failed > t.strangers.denied
	// Nodes that are denied as they start come back with the same tokens.
	fewKeepTrying := !e.Allowing && e.Streak.Tokens > 0 && e.Streak.Tokens < floodMinimum && t.strangers.denied > 2*uint64(e.Streak.Tokens)
	return goodOnesToo || fewKeepFailing || fewKeepTrying
}

func (t *traffic) flood() status.Diagnosis {
	if t.notAFlood() {
		return status.Diagnosis{}
	}
	// A token that stalls is never denied. It counts as junk only if the webhook is
	// seen to allow others since, and none of its kind: good tokens also stall in a rush.
	junk, served := t.strangers.denied, t.known.answered+t.strangers.answered > 0
	doubted := t.doubtful.denied+t.doubtful.failed > t.doubtful.answered
	if served && !t.Callers.Streak.LastAllow.Before(t.Callers.FailingSince) {
		stalled := t.Callers.Unproven.Failed
		if t.Observing { // which has no deadline, and sheds the calls that stall
			stalled += t.Callers.Unproven.Shed
		}
		if doubted {
			stalled = max(stalled, t.doubtful.failed)
		}
		junk += stalled
	}
	// Those shed are taken to be like those asked. A small cap lets few through, so
	// for doubtful tokens even one is sample enough.
	shed := t.strangers.shed
	var shedJunk uint64
	if junk > 0 && doubted {
		shedJunk = t.doubtful.shed
	}
	if served && t.Callers.Unproven.Denied >= handful {
		shedJunk = max(shedJunk, min(shed, t.Callers.Unproven.Shed))
	}
	junk, shed = junk+shedJunk, shed-shedJunk
	crowding := t.strangers.shed+t.strangers.failed >= handful
	if junk < handful || junk <= t.strangers.answered || junk+shed < floodMinimum || !crowding && float64(junk) < floodRate*t.seconds() {
		return status.Diagnosis{}
	}
	harm := "Known users are being served."
	switch {
	case t.known.shed > 0:
		harm = fmt.Sprintf("So were %s of known users.", count(t.known.shed, "review"))
	case !served && t.known.cached == 0:
		harm = "None was allowed, so check with doctor that a good token passes."
	}
	const findSender = "Find the sender by the 401s in kube-apiserver's audit log."
	if refused := t.outcomes[event.Refused]; 10*refused >= 9*junk && !crowding {
		return say(status.TroubleFlood, findSender, "Refuse rules kept %s from the webhook in %s. %s", count(refused, "review"), t.window(), harm)
	}
	return say(status.TroubleFlood, findSender+" If the tokens share an issuer or prefix, add a refuse rule.",
		"Of %s of unknown tokens in %s, %d were denied, %d stalled or failed, and %d were shed. %s",
		count(t.strangers.total, "review"), t.window(), t.strangers.denied, t.strangers.failed, t.strangers.shed, harm)
}

func (t *traffic) sheds() status.Diagnosis {
	if t.all.shed == 0 {
		return status.Diagnosis{}
	}
	return say(status.TroubleLimits, t.limitAdvice(), "The webhook answers in time, but we shed %s in %s.", count(t.all.shed, "review"), t.window())
}

func (t *traffic) limitAdvice() string {
	shed, raise := t.outcomes, "Raise limits.maxConcurrent if the webhook has workers to spare"
	switch gate := t.Gate; {
	case gate.GrowTo <= gate.Limit:
	case gate.WorkingLimit >= gate.GrowTo || gate.Peak >= gate.GrowTo:
		raise = "Raise limits.growTo if the webhook has workers to spare"
	default:
		raise = "The limit grows only while the webhook stays fast. Give it more workers or replicas"
	}
	switch max(shed[event.RateLimited], shed[event.AtCapacity], shed[event.QueueFull], shed[event.QueueTimeout]) {
	case shed[event.RateLimited]:
		return "Raise limits.maxPerSecond if the webhook's quota allows, or cache.allowTTL to ask less often."
	case shed[event.AtCapacity]:
		return "Too many requests or large bodies were held at once. That bound is fixed; find what sends them."
	case shed[event.QueueFull]:
		return raise + ", or raise limits.maxQueue for short bursts."
	default:
		return raise + ", or raise cache.allowTTL to ask less often."
	}
}

func (t *traffic) faults() status.Diagnosis {
	if n := t.outcomes[event.InternalError]; n > 0 {
		return say(status.TroubleBug, "The log has the stack.", "%s hit an internal error in %s.", count(n, "review"), t.window())
	}
	for _, c := range t.Conditions {
		if c.Failing() && stats.OurSetup(c) {
			return say(status.TroubleSetup, "", "%s.", c.Message)
		}
	}
	if t.all.malformed*2 > t.all.total {
		return say(status.TroubleCallers, "See what is calling the listener, and that it sends JSON reviews.",
			"%d of %s in %s could not be read as reviews.", t.all.malformed, count(t.all.total, "request"), t.window())
	}
	return status.Diagnosis{}
}
