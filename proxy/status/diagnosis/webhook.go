package diagnosis

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/health"
)

// The rules that blame the webhook.

const (
	renewCredential = "Renew the client certificate or token in the upstream kubeconfig, then run breakwater doctor."
	tryGoodToken    = "Check with breakwater doctor --token-stdin that a good token passes. If it does, these are only bad tokens."
)

func (t *traffic) callCounts() string {
	harm := "; " + count(t.all.failed, "review") + " went without its answer"
	switch {
	case t.Observing: // errors are passed on like any other reply
		harm = ""
	case t.all.failed == 0 && t.outcomes[event.Refreshing] > 0: // those callers did not wait to hear of a failure
		harm = ""
	case t.all.failed == 0 && t.calls.Retried > 0:
		harm = "; retries made up for it"
	}
	return fmt.Sprintf("In %s, %s ran late and %d failed%s.", t.window(), count(t.calls.Late, "call"), t.calls.Failed, harm)
}

// replicas comes first, since each trial call at a sick replica fails a condition.
// It gives way if the others are not coping either.
func (t *traffic) replicas() status.Diagnosis {
	var out []string
	for _, r := range t.Replicas() {
		if r.State == breaker.LeftOut {
			out = append(out, fmt.Sprintf("%s (%s)", r.Address, r.Reason))
		}
	}
	if len(out) == 0 || t.DeniesEveryone() {
		return status.Diagnosis{}
	}
	if flood := t.flood(); flood.Trouble != "" || t.all.suffers() {
		return flood
	}
	return say(status.TroubleReplica, "Read its log. It is taken back by itself once it answers.",
		"No longer using %d of %s: %s. In %s, %s went without an answer and %d were shed.",
		len(out), count(len(t.Replicas()), "replica"), strings.Join(out, ", "), t.window(), count(t.all.failed, "review"), t.all.shed)
}

// outage finds the signs that no flood could cause. The Answers condition is not
// one of them, since stalling junk fails it too.
func (t *traffic) outage() status.Diagnosis {
	for _, c := range t.Conditions {
		if c.Failing() && c.Type != health.Answers && !stats.OurSetup(c) {
			if c.Type == health.CanaryPasses && t.credentialRefused() {
				break
			}
			return say(status.TroubleWebhook, tryDoctor, "%s.", c.Message)
		}
	}
	// An idle lane's circuit stays open however long ago the webhook recovered.
	if slices.ContainsFunc(t.Gate.Lanes, func(l breaker.LaneSnapshot) bool {
		return l.Flow == breaker.Known && l.State != breaker.Closed && t.busy[l.Lane]
	}) && t.Callers.FailingPaths == 0 {
		return say(status.TroubleWebhook, tryDoctor, "It fails even for known users. %s", t.callCounts())
	}
	return status.Diagnosis{}
}

// denyingEveryone needs a sign that the denied tokens were good ones.
func (t *traffic) denyingEveryone() status.Diagnosis {
	const next = "Unless they were revoked, its backend is down. A canary would keep them in."
	streak := t.Callers.Streak
	switch {
	case t.everyCallUnauthorized():
		return say(status.TroubleCredential, renewCredential,
			"The webhook answers every review with HTTP 401 or 403, as it would if it did not accept Breakwater itself. %s", t.callCounts())
	case t.credentialRefused():
		return say(status.TroubleCredential, renewCredential,
			"The webhook allows nobody. It answered %s in a row with HTTP 401 or 403 and no review, as it would if it did not accept Breakwater itself.",
			count(streak.Tokens, "token"))
	case t.DeniesEveryone() && streak.Known == 0 && t.known.cached > 0:
		return say(status.TroubleNewTokens, tryGoodToken,
			"The webhook has denied %s in a row, which may only have expired. Known users are served from the cache, and none has been denied.",
			count(streak.Lookalikes, "token"))
	case t.DeniesEveryone() && streak.Known == 0:
		return say(status.TroubleWebhook, "Check with breakwater doctor --token-stdin that a good token passes. If not, its backend is down.",
			"It has denied %s in a row that look like those it allowed before.", count(streak.Lookalikes, "token"))
	case t.DeniesEveryone():
		return say(status.TroubleWebhook, next, "It has denied %s in a row, %d of which it had allowed before.", count(streak.Tokens, "token"), streak.Known)
	case t.Callers.Overturned >= handful:
		return say(status.TroubleWebhook, "If it calls kube-apiserver with a token of its own, set callback.tokenFile. "+tryDoctor,
			"It denied %s and then allowed them, so its denials cannot be trusted.", count(t.Callers.Overturned, "token"))
	case t.known.denied >= handful && t.known.denied > t.known.answered:
		return say(status.TroubleWebhook, next, "In %s it denied %s that it had allowed before.", t.window(), count(t.known.denied, "token"))
	}
	return status.Diagnosis{}
}

func (t *traffic) credentialRefused() bool {
	streak := t.Callers.Streak
	return t.HasCredentials && t.Denying() && streak.Unread == streak.Tokens && (streak.Known > 0 || !t.Callers.Allowing || t.DeniesEveryone())
}

// everyCallUnauthorized covers access and admission reviews, for which such a status is a failure and not a denial.
func (t *traffic) everyCallUnauthorized() bool {
	answers := t.condition(health.Answers)
	lasting := answers.Status == health.False || t.calls.Failed >= handful && t.calls.Failed == t.calls.Took.Count
	return t.HasCredentials && lasting && slices.ContainsFunc([]review.StatusError{http.StatusUnauthorized, http.StatusForbidden},
		func(code review.StatusError) bool { return answers.Message == code.Error() })
}

// nobodyPasses is all that can be said when no good token has been seen: bad
// tokens at a healthy webhook look the same as good ones at a broken one.
func (t *traffic) nobodyPasses() status.Diagnosis {
	if !t.Denying() || t.Callers.Allowing || t.known.cached > 0 || t.Callers.Streak.Tokens < 3 {
		return status.Diagnosis{}
	}
	return say(status.TroubleDenials, tryGoodToken,
		"The webhook has denied %s in a row, and has allowed none lately.", count(t.Callers.Streak.Tokens, "token"))
}

func (t *traffic) fewSources() status.Diagnosis {
	const next = "See who is among the busiest, and look for them in the webhook's own log."
	switch e := t.Callers; {
	case t.all.failed == 0:
	case e.FailingPaths > 0:
		return say(status.TroubleSources, next, "The failures are all on %s, and other paths are answered. %s", count(e.FailingPaths, "path"), t.callCounts())
	case e.FailingSources > 0:
		return say(status.TroubleSources, next, "The failures are all for %s, and others are answered. %s", count(e.FailingSources, "caller"), t.callCounts())
	}
	return status.Diagnosis{}
}

// failures passes over a blip, and over faults too rare to explain the sheds.
func (t *traffic) failures() status.Diagnosis {
	sick, calls := t.calls.Late+t.calls.Failed, t.calls.Took.Count
	if t.all.shed > 0 && t.slotsHeldByStalls() {
		return say(status.TroubleWebhook, "Look for a hung worker or replica; a higher cap would only feed it. "+tryDoctor,
			"Calls that hang hold the slots, so we shed %s. %s", count(t.all.shed, "review"), t.callCounts())
	}
	worst := max(sick, t.all.failed)
	blip := (worst < handful && worst*100 <= calls || worst*500 <= calls) && !t.known.suffers() && !t.otherKinds.suffers()
	if blip || t.all.failed < t.all.shed && sick*10 < calls {
		return status.Diagnosis{}
	}
	detail := t.callCounts()
	if t.condition(health.Answers).Status == health.True {
		detail += " The latest call was answered."
	}
	if address := t.soleFailingReplica(); address != "" {
		return say(status.TroubleReplica, "Read its log. It is left out by itself if it keeps failing.", "The failures were at %s, which is in use. %s", address, detail)
	}
	return say(status.TroubleWebhook, tryDoctor, "%s", detail)
}

// soleFailingReplica returns the one of several replicas that had nine in ten of
// the recent failures, as one does that has just been taken back.
func (t *traffic) soleFailingReplica() (address string) {
	var most, all uint64
	for _, r := range t.Replicas() {
		n := r.Failures - min(r.Failures, t.Then.ReplicaFailures[r.Address])
		if all += n; n > most && r.State != breaker.LeftOut {
			most, address = n, r.Address
		}
	}
	if len(t.Replicas()) < 2 || most < handful || 10*most < 9*all {
		return ""
	}
	return address
}

// slotsHeldByStalls goes by time, not by count: one call that hangs for a minute
// takes as much room as 3,000 that take 20 ms. A quarter is enough to blame.
func (t *traffic) slotsHeldByStalls() bool {
	if held := max(t.Gate.Abandoned, t.Gate.Stalled); held > 0 && 4*held >= t.Gate.InUse {
		return true
	}
	return t.calls.Late > 0 && 4*float64(t.calls.Late)*t.Deadline.Seconds() >= t.calls.Took.Sum()
}
