package pipeline

import (
	"cmp"
	"sync"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/belief"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/flight"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
)

// question is a token or access review from its asking to its verdict's storing,
// which may be long after its caller has left.
type question struct {
	*Pipeline
	review review.Review
	claims review.Claims
	origin cache.Call
	// standing is as of the asking.
	standing bool
	// order is nil while observing, where calls are not merged.
	order *flight.Order

	// allows is each replica's record as the call first went out to it.
	mu     sync.Mutex
	allows map[string]belief.Allows
}

func (x *exchange) question(history cache.History) *question {
	return &question{
		Pipeline: x.Pipeline, review: x.review, claims: x.claims, standing: history.Standing,
		origin: cache.Call{Key: x.key, Epoch: x.cache().Epoch(), Expiry: x.claims.Expiry},
	}
}

func (q *question) sending(replica string) {
	if !q.standing {
		return // no witness is asked about a stranger
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.allows == nil {
		q.allows = map[string]belief.Allows{}
	}
	if _, sent := q.allows[replica]; !sent {
		q.allows[replica] = q.witness.Allows(replica)
	}
}

func (q *question) allowsAt(replica string) belief.Allows {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.allows[replica]
}

// record stores an answer. An error is a denial that was not believed. consult
// asks the canary.
func (q *question) record(res call.Result, consult func() belief.Canary) error {
	q.origin.Sent, q.origin.Owner = res.Sent, q.Verdicts.Owner(q.review, res.Answer)
	entry := cache.Entry{Answer: res.Answer, Rules: q.rules.ID()}
	if q.review.Kind == review.AccessReview {
		q.warnOfDenial(res.Answer)
		// Every verdict is believed, late or not: turning a denial into a failure could
		// let the next authorizer allow the request.
		return q.keep(entry, !res.Answer.Transient, res.Late)
	}
	// A late denial in an outage says nothing of the token's family.
	if !q.standing && (!res.Late || res.Answer.Verdict == review.Allow || q.witness.AllowedSince(res.Sent)) {
		q.Families.Record(q.review.Token, q.claims, res.Answer.Verdict == review.Allow)
	}
	if res.Answer.Verdict == review.Allow {
		// Kept under today's rules, a refused user's allow would be a hit that nobody checks.
		_, refused := q.rules.User(res.Answer.User)
		q.witness.Allowed(res.Replica, q.origin.Owner.Token)
		q.Canary.SawAllow(res.Replica)
		return q.keep(entry, !refused, res.Late)
	}
	history := q.Verdicts.Cache(review.TokenReview).History(q.origin.Key, time.Now())
	decision, evidence := q.weigh(res, history, consult)
	switch decision {
	case belief.Believe:
		// With no proxy, a stray one would cost its bearer only this request.
		entry.Brief = q.config.Cache.DenyTTL.Auto && res.Answer.Uncached && !history.Denied && !history.DeniedBriefly
		return q.keep(entry, true, res.Late)
	case belief.Remember:
		entry.Unbelieved, entry.Answer.Body = true, nil
		return cmp.Or(q.keep(entry, true, res.Late), evidence.Cause())
	default:
		return evidence.Cause()
	}
}

// weigh fetches whatever evidence package belief asks for.
func (q *question) weigh(res call.Result, history cache.History, consult func() belief.Canary) (belief.Decision, belief.Evidence) {
	tokens := q.Verdicts.Cache(review.TokenReview)
	e := belief.Evidence{Late: res.Late, Standing: history.Standing, Stale: history.Stale}
	if e.Standing && q.Canary.Armed() {
		e.Canary = belief.CanaryUnasked
	}
	for {
		switch decision := belief.Decide(e); decision {
		case belief.AskCanary:
			e.Canary = consult()
		case belief.AskWitness:
			var mark cache.Suspicion
			e.Finding, mark = q.witness.Weigh(q.origin.Owner.Token, tokens.Suspicion(q.origin.Key), q.allowsAt(res.Replica))
			tokens.Suspect(q.origin.Key, mark)
		default:
			return decision, e
		}
	}
}

func (q *question) warnOfDenial(answer review.Answer) {
	if answer.Verdict == review.Deny && q.config.Authorization.OnFailure == config.OnFailureAuto {
		q.warnDenial.Do(func() {
			q.Log.Warn("the webhook gives explicit denials, which kube-apiserver skips whenever a review fails or is shed; " +
				"set authorization.onFailure to " + string(config.OnFailureDeny) + " to fail closed, or to " + string(config.OnFailureError) + " to accept that")
		})
	}
}

// keep files a verdict, if it is fit to be given again. Any but an allow ends the allow
// that stands. Of the answer to a call that a later one has overtaken, only a denial
// takes that one's place. A token's late denial may date from an outage that the later
// verdict has shown to be over, so it is dropped, and that is the error.
func (q *question) keep(entry cache.Entry, fit, late bool) (err error) {
	q.order.Store(q.origin.Sent, func(superseded bool) {
		switch verdict := entry.Answer.Verdict; {
		case verdict == review.Allow && (superseded || !fit):
		case superseded && late && q.review.Kind == review.TokenReview:
			err = belief.ErrLate
		case fit && (!superseded || verdict == review.Deny):
			q.audit(q.Verdicts.Keep(q.review.Kind, q.origin, entry))
		default:
			q.audit(q.Verdicts.Revoke(q.review.Kind, q.origin.Key))
		}
	})
	return err
}

// audit records the allow that a denial has ended, if it ended one.
func (q *question) audit(allow cache.Entry, ended bool) {
	if ended {
		q.Audit.Revocation(q.config.Name, event.Revocation{Kind: q.review.Kind, User: q.review.UserIn(allow.Answer), Age: allow.Age, Origin: allow.Origin})
	}
}
