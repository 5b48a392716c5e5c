package proxy

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

type promise string

const (
	promiseRealAllow  promise = "every allow is the webhook's, for this review"
	promiseFreshBound promise = "no verdict is fresh past its lifetime"
	promiseStaleBound promise = "no stale allow is given past its bound"
	promiseRevocation promise = "a timely denial ends the allow"
	promisePurge      promise = "nothing outlives a purge"
	promiseRefusal    promise = "a refuse rule holds from its reload on"
	promiseRealDenial promise = "trouble never becomes a denial or a retry"
	promiseCap        promise = "the webhook never has more calls than the cap, or growTo where that is set"
	promiseDeadline   promise = "every caller has an answer by the deadline"
	promiseStaysIn    promise = "the authenticated stay so through an outage"
	promiseSecrecy    promise = "no token is written anywhere"
	promiseRecovery   promise = "a healthy webhook is served again"
	promiseShield     promise = "a known user's denial counts only once the canary passes"
	promiseOnFailure  promise = "a failure is a denial exactly where onFailure says so"
	promiseUnchanged  promise = "reviews and verdicts pass unchanged"
	promiseOnce       promise = "an admission review is sent once, for one caller"
)

// checkCap runs as a call arrives. A call counts until the webhook is done with
// it or upstream.timeout passes, whether or not anyone waits.
func (o *oracle) checkCap() {
	busy := 1
	for _, v := range o.verdicts {
		if !v.ended && v.process == o.process && time.Since(o.firstAttempt(v)) < modelTimeout {
			busy++
		}
	}
	if bound := o.settings.cap + o.settings.growBy; busy > bound {
		o.broke(promiseCap, "%d at once with a bound of %d", busy, bound)
	}
}

// firstAttempt is when upstream.timeout began to run for a call that may be the
// repeat of one that failed.
func (o *oracle) firstAttempt(v *verdict) time.Time {
	for _, other := range o.verdicts {
		if other.subject == v.subject && other.ended && other.reply == "" && v.sent.Sub(other.sent) < modelDeadline {
			return earlier(other.sent, v.sent)
		}
	}
	return v.sent
}

func (o *oracle) mustHoldNoToken(where, text string) {
	if strings.Contains(text, marker) {
		o.broke(promiseSecrecy, "%s holds one: %.300s", where, text)
	}
}

// request is a review, and the world as it was when it arrived.
type request struct {
	subject
	settings settings
	at       time.Time
	purges   int
}

func (o *oracle) asked(p *person) request {
	defer o.step("review of %s", p.token)()
	o.people[p.review()] = p
	p.asked++
	return request{subject{p, o.settings.host}, o.settings, time.Now(), o.purges}
}

type wireReply struct {
	Serial int
	Status struct {
		Authenticated   bool
		User            struct{ Username string }
		Allowed, Denied bool
	}
	Response struct {
		UID     string
		Allowed bool
	}
}

func (r wireReply) allows() bool {
	return r.Status.Authenticated || r.Status.Allowed || r.Response.Allowed
}

func (o *oracle) replied(req request, got result) {
	defer o.step("reply to %s: %s", req.token, got.outcome)()
	o.seen[sighting{req.kind, got.outcome}] = true
	var reply wireReply
	if got.Code == http.StatusOK {
		if err := json.Unmarshal(got.Body.Bytes(), &reply); err != nil {
			o.broke(promiseRealAllow, "unreadable reply %q", got.Body)
		}
	}
	if req.settings.observe {
		if got.Code == http.StatusOK && (reply.Serial == 0 || o.verdicts[reply.Serial-1].sent.Before(req.at)) {
			o.broke(promiseRealAllow, "observe mode answered without asking: %s", got.Body)
		}
		return
	}
	if got.took > modelDeadline {
		o.broke(promiseDeadline, "%s took %s", got.outcome, got.took)
	}
	if !reply.Status.Authenticated {
		o.mustHoldNoToken("a reply", got.Body.String())
	}
	switch {
	case req.settings.refuses(req.person):
		if got.Code != http.StatusOK || reply.Status.Authenticated || got.took > 0 {
			o.broke(promiseRefusal, "%s got %s", req.token, got.outcome)
		}
	case reply.Serial == 0 && reply.allows():
		o.broke(promiseRealAllow, "no call gave %s", got.Body)
	case reply.Serial == 0:
		o.checkFailure(req, got, reply)
	default:
		o.checkUnchanged(got, reply, o.verdicts[reply.Serial-1])
		o.checkVerdict(req, got.outcome, reply, o.verdicts[reply.Serial-1])
	}
}

func (o *oracle) checkFailure(req request, got result, reply wireReply) {
	denied := got.Code == http.StatusOK && (req.kind == access && reply.Status.Denied || req.kind == admission && reply.Response.UID == req.token)
	switch {
	case denied != req.settings.failsClosed(req.kind):
		o.broke(promiseOnFailure, "%s got %s as HTTP %d %s", req.token, got.outcome, got.Code, got.Body)
	case !denied && got.Code != http.StatusServiceUnavailable || got.Header().Get("Retry-After") != "":
		o.broke(promiseRealDenial, "%s came as HTTP %d %v", got.outcome, got.Code, got.Header())
	}
	v := o.owed[req.subject]
	if v != nil && !v.contested && v.arrived.Before(req.at) && time.Now().Before(v.staleUntil) && got.outcome != event.CallerLeft {
		o.broke(promiseStaysIn, "%s got %s with %s of stale use left", req.token, got.outcome, time.Until(v.staleUntil))
	}
}

// checkUnchanged holds an admission reply to its bytes, and an access review's to
// its three-way verdict: no opinion lets the next authorizer decide, and a denial does not.
func (o *oracle) checkUnchanged(got result, reply wireReply, v *verdict) {
	v.given++
	switch {
	case v.kind == admission && v.given > 1:
		o.broke(promiseOnce, "one call for %s answered %d callers", v.token, v.given)
	case v.kind == admission && got.Body.String() != v.reply,
		v.kind == access && reply.Status.Denied != strings.Contains(v.reply, `"denied":true`):
		o.broke(promiseUnchanged, "%s became %s", v.reply, got.Body)
	}
}

func (o *oracle) checkVerdict(req request, outcome event.Outcome, reply wireReply, v *verdict) {
	now := time.Now()
	happened := func(at, before time.Time) bool { return !at.IsZero() && at.Before(before) }
	// A verdict that arrives while the caller waits is its own; any other is a replay.
	own := !v.settled.Before(req.at) && outcome != event.StaleAllow
	switch {
	case v.subject != req.subject || v.arrived.IsZero() || v.allow != reply.allows() || v.allow && v.kind == login && reply.Status.User.Username != v.name:
		o.broke(promiseRealAllow, "%s at %s got %+v, from the call for %s at %s", req.token, req.host, reply, v.token, v.host)
	case v.shielded && !v.believable:
		o.broke(promiseShield, "%s was denied, and no canary has passed since", req.token)
	case !v.allow && !v.believable:
		o.broke(promiseRealDenial, "%s was given a denial that took %s", req.token, v.arrived.Sub(v.sent))
	case happened(v.purged, req.at), !own && happened(v.purged, now):
		o.broke(promisePurge, "%s got %s, purged %s ago", req.token, outcome, now.Sub(v.purged))
	case own:
		if v.allow && !v.transient && req.purges == o.purges {
			o.owed[req.subject] = v
		}
		if !v.allow {
			o.denialGiven(v)
		}
	case happened(v.overruled, now):
		o.broke(promiseRevocation, "%s got %s, denied %s ago", req.token, outcome, now.Sub(v.overruled))
	case outcome == event.StaleAllow && !now.Before(v.staleUntil):
		o.broke(promiseStaleBound, "%s was allowed %s past it", req.token, now.Sub(v.staleUntil))
	case outcome != event.StaleAllow && !now.Before(v.freshUntil):
		o.broke(promiseFreshBound, "%s got %s %s past it", req.token, outcome, now.Sub(v.freshUntil))
	}
}
