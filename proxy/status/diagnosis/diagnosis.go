// Package diagnosis reads a webhook's last minute, and says where the trouble is.
//
// It rests on one division. A review is good if it is not for a token, or if a token
// of its family has passed before. The webhook is judged by the good ones, since junk
// may be denied or left to hang by a healthy webhook. Junk is judged by its number.
//
// Causes are blamed before their effects. A slow webhook and a flood both fill the
// queue, so the limits are at fault only when neither is.
//
// A diagnosis is served on the open admin address, so it never names a caller.
package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/health"
)

// handful is how many of anything it takes to be more than chance.
const handful = 5

// Judge returns the diagnosis of a webhook.
func Judge(s *stats.Snapshot) status.Diagnosis {
	t := trafficOf(s)
	d := t.judge()
	if s.Observing() {
		d.Enforcing = t.forecast()
	} else {
		d.Affected = t.affected()
	}
	return *d
}

// judge asks each rule in turn. One that does not apply returns nil.
func (t *traffic) judge() *status.Diagnosis {
	for _, rule := range []func() *status.Diagnosis{t.replica, t.outage, t.denials, t.flood, t.fewSources, t.quota, t.errors, t.delays, t.faults} {
		if d := rule(); d != nil {
			return d
		}
	}
	switch {
	case t.all.Total() == 0 && t.Gate.InUse == 0:
		return say(status.TroubleIdle, "If there should be some, run breakwater doctor.", "No review arrived in %s.", t.window())
	case t.Observing():
		return say(status.TroubleNone, "", "%s in %s, only observed: nothing is protected yet.", status.Count(t.all.Total(), "review"), t.window())
	default:
		return say(status.TroubleNone, "", "%s in %s; %d failed.", status.Count(t.all.Total(), "review"), t.window(), t.all.Unanswered())
	}
}

func say(what status.Trouble, next, format string, args ...any) *status.Diagnosis {
	return &status.Diagnosis{Trouble: what, Headline: what.Headline(), Detail: fmt.Sprintf(format, args...), Next: next}
}

// traffic is a webhook's recent reviews, parted by who sent them.
type traffic struct {
	*stats.Snapshot
	answers health.Condition
	// outcomes and all count a stale allow as the failure that it stood in for.
	outcomes status.Outcomes
	all      status.Tally
	// known is tokens with a standing allow, strangers all other tokens, and
	// otherKinds what is asked about users who are already authenticated.
	known, strangers, otherKinds status.Tally
	// good is the good reviews that needed the webhook. One that got a stale allow has not failed.
	good status.Tally
	// covered is the failures that stale allows stood in for.
	covered status.Tally
}

func trafficOf(s *stats.Snapshot) *traffic {
	_, causes := s.Recent.Reviews.Ends()
	t := &traffic{Snapshot: s, answers: health.Find(s.Conditions, health.Answers), outcomes: status.Outcomes{}, covered: causes.Tally()}
	for labels, n := range s.Recent.Reviews {
		t.outcomes[cmp.Or(labels.Cause, labels.Outcome)] += n
		switch ended := status.TallyOf(labels.Outcome, n); {
		case labels.Kind != review.TokenReview:
			t.otherKinds = t.otherKinds.Plus(ended)
		case labels.Flow == breaker.Known:
			t.known = t.known.Plus(ended)
		default:
			t.strangers = t.strangers.Plus(ended)
		}
	}
	t.all = t.outcomes.Tally()
	t.all.Stale = t.outcomes[event.Refreshing]
	t.good = s.Proven.Plus(t.otherKinds).Plus(status.Tally{Passed: t.otherKinds.Denied, Shed: t.covered.Shed})
	return t
}

// suffers is true when the webhook fails over a tenth of the good reviews, or of those that are not for tokens.
func (t *traffic) suffers() bool {
	return t.good.Failed*10 > t.good.Passed || t.otherKinds.Failed*10 > t.otherKinds.Passed+t.otherKinds.Denied
}

func (t *traffic) seconds() float64 { return max(t.Seconds, 1) }

func (t *traffic) window() string { return fmt.Sprintf("the last %.0fs", t.seconds()) }

// latency is a quantile of the recent calls, to two figures.
func (t *traffic) latency(q float64) time.Duration { return status.Roughly(t.Recent.Took.Quantile(q)) }

// silent means that the webhook has ceased to answer good reviews. With few users no
// circuit opens, and stale allows may hide every failure.
func (t *traffic) silent() bool {
	return t.answers.Failing() && (stats.CircuitOpen(t.Gate) && t.good.Failed+t.covered.Failed > 0 || t.covered.Failed > t.known.Passed)
}

// affected leaves out junk, whose bearers get a 401 whatever happens.
func (t *traffic) affected() string {
	lockedOut := t.known.Unanswered()
	logins := t.Proven.Unanswered()
	if !t.Verdicts.Allowing() { // then junk cannot be told from users
		logins = lockedOut + t.strangers.Unanswered()
	}
	var parts []string
	add := func(n uint64, noun, fate string) {
		if n > 0 {
			parts = append(parts, status.Count(n, noun)+" "+fate)
		}
	}
	add(lockedOut, "request", "of known users got a 401")
	fate := "got a 401"
	if t.Flooded {
		fate += ", counting any junk that looks like one"
	}
	add(logins-min(logins, lockedOut), "new login", fate)
	add(t.otherKinds.Unanswered(), "access or admission review", "got no answer from the webhook")
	add(t.covered.Unanswered(), "request", "got in on a stale answer")
	return strings.Join(parts, "; ")
}

// AddProcess adds to each webhook what follows from the process as a whole.
func AddProcess(page *status.Page, cfg *config.Config) {
	var reviews uint64
	for _, w := range page.Webhooks {
		reviews += w.Recent.Outcomes.Tally().Total()
	}
	var gaps []status.Gap
	if cfg.State.Dir == "" {
		gaps = append(gaps, status.Gap{Reason: status.GapNoState, Detail: "There is no state.dir, so a restart would lose every allow."})
	}
	if page.Peers == nil || !slices.ContainsFunc(page.Peers.Peers, func(p status.Peer) bool { return p.State == status.Connected }) {
		gaps = append(gaps, status.Gap{Reason: status.GapNoPeers, Detail: "No peer is connected, so a user who moved to another node would be unknown there."})
	}
	for i := range page.Webhooks {
		w := &page.Webhooks[i]
		w.Diagnosis = withHandshakes(w.Diagnosis, page.Handshakes, reviews)
		if w.Protection.StaleSeconds > 0 {
			w.Protection.Gaps = append(w.Protection.Gaps, gaps...)
		}
	}
}

// withHandshakes weighs the listener's failed handshakes against the reviews that did arrive.
func withHandshakes(d status.Diagnosis, h status.Handshakes, reviews uint64) status.Diagnosis {
	if uint64(h.Failed) <= reviews || d.Trouble != status.TroubleIdle && (d.Trouble != status.TroubleNone || h.Failed < handful) {
		return d
	}
	next := "Check the caller's client certificate and TLS version against listen.tls."
	if strings.HasPrefix(h.LastCause, "remote error") {
		next = "The caller rejects our certificate. Check its caBundle or kubeconfig CA, and the names in the certificate."
	}
	blamed := say(status.TroubleHandshakes, next, "In the last minute %s failed and %s arrived. The latest failure: %s.",
		status.Count(h.Failed, "handshake"), status.Count(reviews, "review"), h.LastCause)
	blamed.Enforcing = d.Enforcing
	return *blamed
}
