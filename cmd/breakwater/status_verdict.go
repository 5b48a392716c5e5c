package main

import (
	"fmt"
	"slices"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy"
)

// trouble is where to look first.
type trouble string

const (
	troubleNone    trouble = "none"
	troubleIdle    trouble = "idle"
	troubleWebhook trouble = "webhook"
	troubleFlood   trouble = "flood"
	troubleLimits  trouble = "limits"
	troubleCallers trouble = "callers"
	troubleSetup   trouble = "setup"
	troubleBug     trouble = "bug"
)

type verdict struct {
	Webhook string  `json:"webhook"`
	Trouble trouble `json:"trouble"`
	Detail  string  `json:"detail"`
	Next    string  `json:"next,omitempty"`
}

const (
	// floodMinimum keeps a few clients with expired tokens from being a flood.
	floodMinimum = 50
	// handful is how many of anything it takes to be more than chance.
	handful = 5

	tryDoctor = "Run breakwater doctor, and read the webhook's own log."
)

// judge blames causes before their effects: a slow webhook and a flood both fill
// the slots, so our limits are at fault only when neither is.
func judge(w proxy.WebhookStatus) verdict {
	t := trafficOf(w)
	for _, rule := range []func() verdict{t.outage, t.flood, t.failures, t.sheds, t.faults} {
		if v := rule(); v.Trouble != "" {
			return v
		}
	}
	switch {
	case t.all.total == 0 && w.Slots.InUse == 0:
		return t.say(troubleIdle, "If there should be some, run doctor with --apiserver-manifest.", "No review arrived in %s.", t.window())
	case w.Mode == config.ModeObserve:
		return t.say(troubleNone, "", "%s in %s, only observed: nothing is protected yet.", count(t.all.total, "review"), t.window())
	default:
		return t.say(troubleNone, "", "%s in %s; %d failed and none was shed.", count(t.all.total, "review"), t.window(), t.all.failed)
	}
}

func (t traffic) say(what trouble, next, format string, args ...any) verdict {
	return verdict{t.Name, what, fmt.Sprintf(format, args...), next}
}

func (t traffic) window() string { return window(t.Recent) }

func window(recent proxy.Recent) string { return fmt.Sprintf("the last %.0fs", max(recent.Seconds, 1)) }

func (t traffic) callCounts() string {
	return fmt.Sprintf("In %s, %s ran late and %d failed; %s went without its answer.",
		t.window(), count(t.Recent.LateCalls, "call"), t.Recent.FailedCalls, count(t.all.failed, "review"))
}

// outage finds the signs that no flood could cause. The Answers condition is not
// one of them, since stalling junk fails it too.
func (t traffic) outage() verdict {
	for _, c := range t.Conditions {
		if failing(c) && c.Type != proxy.ConditionAnswers && !ourSetup(c) {
			return t.say(troubleWebhook, tryDoctor, "%s.", c.Message)
		}
	}
	// An idle lane's circuit stays open however long ago the webhook recovered.
	if slices.ContainsFunc(t.Lanes, func(l proxy.LaneStatus) bool {
		return l.Flow == proxy.FlowKnown && l.Circuit != proxy.CircuitClosed && len(l.Outcomes) > 0
	}) {
		return t.say(troubleWebhook, tryDoctor, "It fails even for known users. %s", t.callCounts())
	}
	if t.known.denied >= handful && t.known.denied > t.known.answered {
		return t.say(troubleWebhook, "Unless they were revoked, its backend is down. A canary would keep them in.",
			"In %s it denied %s that it had allowed before.", t.window(), count(t.known.denied, "token"))
	}
	return verdict{}
}

func (t traffic) flood() verdict {
	if t.known.suffers() || t.otherKinds.suffers() {
		return verdict{}
	}
	// A token that stalls is never denied, so it counts as junk only while the
	// webhook is seen to allow others. Those shed are taken to be like those asked.
	junk := t.strangers.denied
	if t.known.answered+t.strangers.answered > 0 {
		junk += t.strangers.failed
	}
	// A small cap lets few through, so for doubtful tokens even one is sample enough.
	shed := t.strangers.shed
	if junk > 0 && t.doubtful.denied+t.doubtful.failed > t.doubtful.answered {
		junk, shed = junk+t.doubtful.shed, shed-t.doubtful.shed
	}
	if junk < handful || junk <= t.strangers.answered || junk+shed < floodMinimum {
		return verdict{}
	}
	harm := "Known users are being served."
	switch {
	case t.known.shed > 0:
		harm = fmt.Sprintf("So were %s of known users.", count(t.known.shed, "review"))
	case t.known.answered+t.known.cached+t.strangers.answered == 0:
		harm = "None was allowed, so check with doctor that a good token passes."
	}
	return t.say(troubleFlood, "Find the sender by the 401s in kube-apiserver's audit log. If the tokens share an issuer or prefix, add a refuse rule.",
		"Of %s of unknown tokens in %s, %d were denied, %d stalled or failed, and %d were shed. %s",
		count(t.strangers.total, "review"), t.window(), t.strangers.denied, t.strangers.failed, t.strangers.shed, harm)
}

// failures passes over a blip, and over faults too rare to explain the sheds.
func (t traffic) failures() verdict {
	sick := t.Recent.LateCalls + t.Recent.FailedCalls
	blip := max(sick, t.all.failed)*100 <= t.Recent.Calls && !t.known.suffers() && !t.otherKinds.suffers()
	if blip || (t.all.failed < t.all.shed && sick*10 < t.Recent.Calls) {
		return verdict{}
	}
	detail := t.callCounts()
	if slices.ContainsFunc(t.Conditions, func(c proxy.Condition) bool {
		return c.Type == proxy.ConditionAnswers && c.Status == proxy.ConditionTrue
	}) {
		detail += " The latest call was answered, so this may be over."
	}
	return t.say(troubleWebhook, tryDoctor, "%s", detail)
}

func (t traffic) sheds() verdict {
	if t.all.shed == 0 {
		return verdict{}
	}
	return t.say(troubleLimits, limitAdvice(t.Recent), "The webhook answers in time, but we shed %s in %s.", count(t.all.shed, "review"), t.window())
}

func (t traffic) faults() verdict {
	if n := t.Recent.Outcomes[proxy.OutcomeInternalError]; n > 0 {
		return t.say(troubleBug, "The log has the stack.", "%s hit an internal error in %s.", count(n, "review"), t.window())
	}
	for _, c := range t.Conditions {
		if failing(c) && ourSetup(c) {
			return t.say(troubleSetup, "", "%s.", c.Message)
		}
	}
	if t.all.malformed*2 > t.all.total {
		return t.say(troubleCallers, "See what is calling the listener, and that it sends JSON reviews.",
			"%d of %s in %s could not be read as reviews.", t.all.malformed, count(t.all.total, "request"), t.window())
	}
	return verdict{}
}

func failing(c proxy.Condition) bool {
	return c.Status == proxy.ConditionFalse || c.Status == proxy.ConditionProgressing
}

// ourSetup marks the conditions that can fail for weeks, and so must not hide an incident.
func ourSetup(c proxy.Condition) bool {
	return c.Type == proxy.ConditionCertificatesValid || (c.Type == proxy.ConditionCanaryPasses && c.Reason == "NeverPassed")
}

func limitAdvice(recent proxy.Recent) string {
	shed := func(o proxy.Outcome) uint64 { return recent.Outcomes[o] + recent.StaleCauses[o] }
	switch most := max(shed(proxy.OutcomeRateLimited), shed(proxy.OutcomeAtCapacity), shed(proxy.OutcomeQueueFull), shed(proxy.OutcomeQueueTimeout)); most {
	case shed(proxy.OutcomeRateLimited):
		return "Raise limits.maxPerSecond if the webhook's quota allows, or cache.allowTTL to ask less often."
	case shed(proxy.OutcomeAtCapacity):
		return "Too many requests or large bodies were held at once. That bound is fixed; find what sends them."
	case shed(proxy.OutcomeQueueFull):
		return "Raise limits.maxConcurrent if the webhook has workers to spare, or limits.maxQueue for short bursts."
	default:
		return "Raise limits.maxConcurrent if the webhook has workers to spare, or cache.allowTTL to ask less often."
	}
}
