package diagnosis

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/health"
)

// The rules that blame the webhook.

const (
	tryDoctor       = "Run breakwater doctor, and read the webhook's own log."
	renewCredential = "Renew the client certificate or token in the upstream kubeconfig, then run breakwater doctor."
	tryGoodToken    = "Check with breakwater doctor --token-stdin that a good token passes. If it does, these are only bad tokens."
)

func (t *traffic) callCounts() string {
	return fmt.Sprintf("In %s, %s ran late and %d failed.", t.window(), status.Count(t.Recent.Late, "call"), t.Recent.Failed)
}

// replica comes first, since each trial call at a sick replica fails a condition.
// It gives way if the others are not coping either.
func (t *traffic) replica() *status.Diagnosis {
	var out []string
	for _, r := range t.Replicas() {
		if r.State == breaker.LeftOut {
			out = append(out, fmt.Sprintf("%s (%s)", r.Address, r.Reason))
		}
	}
	if len(out) == 0 || len(out) == len(t.Replicas()) || t.DeniesEveryone() || t.silent() {
		return nil
	}
	return say(status.TroubleReplica, "Read its log. It is taken back by itself once it answers.",
		"No longer using %d of %s: %s.", len(out), status.Count(len(t.Replicas()), "replica"), strings.Join(out, ", "))
}

// outage finds the signs that no flood could cause. The Answers condition is not
// one of them, since junk that hangs fails it too.
func (t *traffic) outage() *status.Diagnosis {
	if t.credentialRefused() {
		return say(status.TroubleCredential, renewCredential,
			"The webhook answers every review with HTTP 401 or 403, as it would if it did not accept Breakwater itself. %s", t.callCounts())
	}
	for _, c := range t.Conditions {
		if c.Failing() && c.Type != health.Answers && !c.OurSetup() {
			return say(status.TroubleWebhook, tryDoctor, "%s.", c.Message)
		}
	}
	if t.silent() && t.fewSources() == nil {
		return say(status.TroubleWebhook, t.lateAdvice(), "It has stopped answering. %s", t.callCounts())
	}
	return nil
}

// credentialRefused looks for a 401 or 403 with no review in it. That is a denial of
// a token, and a failure of any other kind of review.
func (t *traffic) credentialRefused() bool {
	streak, answers := t.Verdicts.Streak, t.answers
	tokens := t.Denying() && streak.Unread == streak.Denied && (streak.Known > 0 || !t.Verdicts.Allowing() || t.DeniesEveryone())
	lasting := answers.Status == health.False || t.Recent.Failed >= handful && t.Recent.Failed == t.Recent.Took.Count
	unauthorized := answers.Message == review.StatusError(http.StatusUnauthorized).Error() || answers.Message == review.StatusError(http.StatusForbidden).Error()
	return t.HasCredentials && (tokens || lasting && unauthorized)
}

// denials needs a sign that the denied tokens were good ones, before it blames the webhook.
func (t *traffic) denials() *status.Diagnosis {
	const next = "Unless they were revoked, its backend is down. A canary would keep them in."
	switch streak := t.Verdicts; {
	case t.DeniesEveryone() && streak.Known > 0:
		return say(status.TroubleWebhook, next, "It has denied %s in a row, %d of which it had allowed before.", status.Count(streak.Denied, "token"), streak.Known)
	case t.DeniesEveryone() && t.known.Cached > 0:
		return say(status.TroubleNewTokens, tryGoodToken,
			"The webhook has denied %s in a row, which may only have expired. Known users are served from the cache.", status.Count(streak.Lookalikes, "token"))
	case t.DeniesEveryone():
		return say(status.TroubleWebhook, tryGoodToken, "It has denied %s in a row that look like those it allowed before.", status.Count(streak.Lookalikes, "token"))
	case t.Recent.Overturned >= handful:
		return say(status.TroubleWebhook, tryDoctor, "It denied %s and then allowed them, so its denials cannot be trusted.", status.Count(t.Recent.Overturned, "token"))
	case t.known.Denied >= handful && t.known.Denied > t.known.Passed:
		return say(status.TroubleWebhook, next, "In %s it denied %s that it had allowed before.", t.window(), status.Count(t.known.Denied, "token"))
	case t.Denying() && !t.Verdicts.Allowing() && t.known.Cached == 0 && streak.Denied >= 3:
		// Bad tokens at a healthy webhook look the same as good ones at a broken one.
		return say(status.TroubleDenials, tryGoodToken, "The webhook has denied %s in a row, and has allowed none lately.", status.Count(streak.Denied, "token"))
	}
	return nil
}

func (t *traffic) fewSources() *status.Diagnosis {
	const next = "See who they are with status --busiest, and look for them in the webhook's own log."
	switch {
	case t.all.Failed == 0:
	case t.FailingPaths > 0:
		return say(status.TroubleSources, next, "The failures are all on %s, and other paths are answered. %s", status.Count(t.FailingPaths, "path"), t.callCounts())
	case t.FailingSources > 0:
		return say(status.TroubleSources, next, "The failures are all for %s, and others are answered. %s", status.Count(t.FailingSources, "caller"), t.callCounts())
	}
	return nil
}

// errors counts even those that retries and stale answers have hidden, but not a blip.
func (t *traffic) errors() *status.Diagnosis {
	failed := t.Recent.Failed - t.Recent.Throttled
	if 100*failed <= t.Recent.Took.Count || failed < handful && (failed == 0 || !t.suffers()) {
		return nil
	}
	return t.blameWebhook(t.callCounts())
}

func (t *traffic) blameWebhook(detail string) *status.Diagnosis {
	if address := t.soleFailingReplica(); address != "" {
		return say(status.TroubleReplica, "Read its log. It is left out by itself if it keeps failing.", "The failures were at %s, which is in use. %s", address, detail)
	}
	if t.answers.Status == health.True {
		detail += " The latest call was answered."
	}
	return say(status.TroubleWebhook, t.lateAdvice(), "%s", detail)
}

// soleFailingReplica returns the one of several replicas that had nine in ten of
// the recent failures, as one does that has just been taken back.
func (t *traffic) soleFailingReplica() (address string) {
	var most, all uint64
	for _, r := range t.Replicas() {
		n := r.Failures
		if i := slices.IndexFunc(t.Recent.Gate.Replicas, func(was breaker.ReplicaSnapshot) bool { return was.Address == r.Address }); i >= 0 {
			n -= min(n, t.Recent.Gate.Replicas[i].Failures)
		}
		all += n
		if n > most {
			most, address = n, r.Address
		}
	}
	if len(t.Replicas()) < 2 || most < handful || 10*most < 9*all {
		return ""
	}
	return address
}
