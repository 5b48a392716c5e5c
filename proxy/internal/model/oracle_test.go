package model

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

type promise string

const (
	realAllow  promise = "every allow is the webhook's own, for this very review"
	bound      promise = "no allow outlives the printed bound"
	asksFirst  promise = "a webhook that answers is asked, and heard"
	revocation promise = "a believed denial ends every earlier allow"
	singledOut promise = "a token that fails alone, again and again, is refused"
	purging    promise = "a purge ends every earlier allow"
	groups     promise = "no stale allow holds a group that a newer answer lacks"
	refusing   promise = "a refuse rule holds in both modes, and ends what it matches"
	staysIn    promise = "a known token stays in through a shared outage"
	realDenial promise = "a failure is a denial only where onFailure says so"
	unchanged  promise = "reviews and verdicts pass unchanged"
	once       promise = "an admission review is sent once, for one caller"
	capped     promise = "a set cap is never passed"
	deadline   promise = "every caller has an answer by the deadline"
	secrecy    promise = "no token is in any output"
)

// oracle is what an outsider has seen so far, and what follows from it.
type oracle struct {
	began    time.Time
	calls    []*call
	requests []*request
	replies  uint64
	endings  []*ending
	doubts   []doubt
	debts    []debt
	// raised is when a lifetime was last made longer, anywhere.
	raised time.Time
	// settled is a time up to which all instances are sure to have exchanged their news.
	settled time.Time

	trace []string
	// broken is the first promise that did not hold.
	broken promise
}

func (o *oracle) note(format string, args ...any) {
	if o.broken == "" {
		o.trace = append(o.trace, fmt.Sprintf("%11.6f ", time.Since(o.began).Seconds())+fmt.Sprintf(format, args...))
	}
}

func (o *oracle) expect(holds bool, p promise, format string, args ...any) {
	if !holds && o.broken == "" {
		o.note("BUT "+format, args...)
		o.broken = p
	}
}

// markers are the marker as text, and in base64 at each of three offsets.
var markers = []string{marker, inBase64(marker[:9]), inBase64(marker[1:10]), inBase64(marker[2:11])}

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func (o *oracle) holdsNoToken(where string, text []byte) {
	if slices.ContainsFunc(markers, func(m string) bool { return bytes.Contains(text, []byte(m)) }) {
		o.expect(false, secrecy, "%s holds a token: %.600s", where, text)
	}
}

// called runs as a call reaches the webhook.
func (w *world) called(c *call) {
	w.note("  call %d from %s to %s: %s", c.number, c.from.name, c.replica, c.question)
	w.calls = append(w.calls, c)
	if c.under.limit > 0 && !c.under.observe && !c.under.removed {
		// The webhook's worker stays busy when a call is hung up on, but only upstream.timeout may do that.
		busy := count(w.calls, func(other *call) bool {
			return other.from == c.from && other.replica == c.replica && !other.under.observe &&
				(other.ended.IsZero() && time.Since(other.sent) < upstreamTimeout || !other.answered && time.Since(other.sent) < upstreamTimeout/2)
		})
		w.expect(busy <= c.under.limit || c.from.gone, capped, "%d calls are out", busy)
	}
	if c.kind == admission {
		calls := count(w.calls, func(other *call) bool { return other.question == c.question })
		w.expect(calls <= count(w.requests, func(r *request) bool { return r.question == c.question }), once, "it was sent again")
	}
}

// answered runs as the webhook replies.
func (w *world) answered(c *call) {
	w.note("  call %d is answered: %s, HTTP %d", c.number, c.verdict, c.status)
	c.ended, c.answered = time.Now(), !c.from.gone
	if c.answered {
		w.heed(c)
	}
}

func count[T any](all []T, counts func(T) bool) (n int) {
	for _, one := range all {
		if counts(one) {
			n++
		}
	}
	return n
}

// judge runs as a caller gets its reply.
func (w *world) judge(r *request) {
	w.replies++
	w.note("%s replies to %s: %s, HTTP %d (%s)", r.to.name, r.question, r.verdict, r.Code, r.outcome())
	if r.verdict == allowed {
		w.judgeAllow(r)
	}
	if r.under.removed || r.under.observe || w.broken != "" {
		return
	}
	took := time.Since(r.at)
	w.expect(took <= r.timeout && (r.under.deadline == 0 || took <= r.under.deadline), deadline, "it took %s", took)
	if r.outcome() == "denied" && r.kind == login {
		// The webhook's own words go to the caller whose call it was, as with no proxy.
		w.expect(!strings.Contains(r.Body.String(), r.bearer()), secrecy, "the denial holds its token")
	} else {
		w.holdsNoToken("the reply", r.Body.Bytes())
	}
	if r.under.refuse.matches(r.question) || r.to.settings.refuse.matches(r.question) {
		return
	}
	if r.verdict != allowed {
		w.judgeOtherReply(r)
	}
	w.judgeService(r)
}

func (w *world) judgeAllow(r *request) {
	c := r.call
	if c == nil {
		w.expect(false, realAllow, "no call gave %s", r.Body)
		return
	}
	sameUpstream := c.host == r.under.host || r.under.upstream() != r.under.host && c.host != otherHost
	w.expect(c.answered && c.verdict == allowed && c.question == r.question && sameUpstream, realAllow, "that is the reply to call %d", c.number)
	w.expect(!r.under.refuse.matches(r.question) || !r.to.settings.refuse.matches(r.question), refusing, "a rule refuses it")

	arrived := c.from == r.to && !c.ended.Before(r.at)
	own := arrived && !c.sent.Before(r.at)
	if r.kind == admission {
		w.expect(own, once, "that is the reply to call %d", c.number)
		w.expect(r.Body.String() == c.body, unchanged, "%s became %s", c.body, r.Body)
		return
	}
	if own {
		w.owe(r)
	}
	if r.under.observe {
		w.expect(own, unchanged, "observe mode gave call %d's reply without asking", c.number)
		return
	}

	age, stale := time.Since(c.sent), r.outcome() == "stale_allow"
	if !own {
		life := max(r.under.life(r.kind), r.to.settings.life(r.kind))
		if c.sent.After(w.raised) {
			life = min(life, max(c.under.life(r.kind), c.from.settings.life(r.kind)))
		}
		w.expect(age <= life, bound, "call %d is %s old", c.number, age)
		w.expect(r.token == nil || r.token.issuer == "" || time.Now().Before(r.token.expiry), bound, "the token has expired")
	}
	if !arrived && !stale {
		ttl := max(r.under.lifetimes(r.kind).allowTTL, r.to.settings.lifetimes(r.kind).allowTTL)
		w.expect(c.from == r.to && age <= ttl, asksFirst, "call %d is %s old, or another process's", c.number, age)
	}
	w.spread()
	for _, e := range w.endings {
		if (stale || e.promise != groups) && e.ends(c) && w.mustKnow(r.to, e) {
			w.expect(false, e.promise, "call %d was ended at %s, at %.6f", c.number, e.origin.name, e.before.Sub(w.began).Seconds())
		}
	}
}

// judgeOtherReply is for enforce mode. A denial is the webhook's, or one that onFailure asks for.
func (w *world) judgeOtherReply(r *request) {
	switch c := r.call; {
	case r.left:
	case c != nil:
		w.expect(c.question == r.question && c.verdict == r.verdict, unchanged, "that is not what call %d said", c.number)
		w.expect(!c.withError || !c.ended.Before(r.at), asksFirst, "call %d's verdict came with an error, and was kept", c.number)
	case r.kind == login && r.verdict == denied:
		said := w.denialsBehind(r)
		w.expect(len(said) > 0, realDenial, "the webhook has not lately denied it")
		w.toldDenied(r, said)
	case r.kind == login:
		w.expect(r.Code == http.StatusServiceUnavailable && r.Header().Get("Retry-After") == "", realDenial, "kube-apiserver would ask again")
	case r.under.onFailure == failDeny:
		w.expect(r.verdict == denied, realDenial, "onFailure is deny")
	case r.under.onFailure == failError:
		w.expect(r.verdict == failed, realDenial, "onFailure is error")
	case strings.HasPrefix(r.outcome(), "queue_"), r.failedAsTrial():
		w.expect(r.verdict == denied, realDenial, "Breakwater's own refusal could let it through")
	default:
		w.expect(r.verdict == failed, realDenial, "the webhook's failure is for failurePolicy to settle")
	}
}

// failedAsTrial takes Breakwater's word that it risked a review on a sick replica, if there are replicas.
func (r *request) failedAsTrial() bool {
	return (r.under.replicas || r.to.settings.replicas) && strings.Contains(r.Body.String(), "a trial of a replica")
}

// denialsBehind returns the calls that a token's denial can have come from.
func (w *world) denialsBehind(r *request) (said []*call) {
	// A denial may have waited for the canary before it was cached.
	since := r.at.Add(-denyTTL - 2*upstreamTimeout)
	for _, c := range w.calls {
		if c.from == r.to && c.question == r.question && c.answered && c.verdict == denied && c.ended.After(since) {
			said = append(said, c)
		}
	}
	return said
}
