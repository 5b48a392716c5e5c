package pipeline

import (
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/belief"
	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/call"
	"github.com/breakwater/breakwater/proxy/internal/review"
)

// question is a token or access review from its asking to its verdict's storing,
// which may be long after its caller has left.
type question struct {
	*Pipeline
	review review.Review
	origin cache.Call
	// allows is the webhook's record as the call went out.
	allows belief.Allows
}

func (x *exchange) question() *question {
	return &question{Pipeline: x.Pipeline, review: x.review, origin: cache.Call{Key: x.key, Epoch: x.cache().Epoch(), Expiry: x.claims.Expiry}}
}

func (q *question) sending() { q.allows = q.witness.Allows() }

// record stores an answer. An error is a denial that was not believed. consult
// asks the canary.
func (q *question) record(res call.Result, consult func() belief.Canary) error {
	q.origin.Sent, q.origin.Owner = res.Sent, q.Verdicts.Owner(q.review, res.Answer)
	entry := cache.Entry{Answer: res.Answer, Rules: q.rulesID}
	switch {
	case q.review.Kind == review.AccessReview:
		q.recordAccess(entry)
		return nil
	case res.Answer.Verdict == review.Allow:
		q.Verdicts.Keep(review.TokenReview, q.origin, entry)
		q.witness.Allowed(q.origin.Owner.Token)
		return nil
	}
	decision, evidence := q.weigh(res.Late, consult)
	switch decision {
	case belief.Believe:
		q.Verdicts.Keep(review.TokenReview, q.origin, entry)
		return nil
	case belief.Remember:
		entry.Unbelieved, entry.Answer.Body = true, nil
		q.Verdicts.Keep(review.TokenReview, q.origin, entry)
	default:
	}
	return evidence.Cause()
}

// weigh fetches whatever evidence package belief asks for.
func (q *question) weigh(late bool, consult func() belief.Canary) (belief.Decision, belief.Evidence) {
	tokens := q.Verdicts.Cache(review.TokenReview)
	history := tokens.History(q.origin.Key, time.Now())
	e := belief.Evidence{Late: late, Standing: history.Standing, Stale: history.Stale}
	if q.Canary.Armed() {
		e.Canary = belief.CanaryUnasked
	}
	for {
		switch decision := belief.Decide(e); decision {
		case belief.AskCanary:
			e.Canary = consult()
		case belief.AskWitness:
			var mark cache.Suspicion
			e.Finding, mark = q.witness.Weigh(q.origin.Owner.Token, tokens.Suspicion(q.origin.Key), q.allows)
			tokens.Suspect(q.origin.Key, mark)
		default:
			return decision, e
		}
	}
}

// recordAccess believes every verdict, late or not: turning a denial into a
// failure could let the next authorizer allow the request.
func (q *question) recordAccess(entry cache.Entry) {
	answer := entry.Answer
	if answer.Verdict == review.Deny && !q.config.Authorization.OnFailureSet {
		q.warnDenial.Do(func() {
			q.Log.Warn("the webhook gives explicit denials, which kube-apiserver skips whenever a review fails or is shed; " +
				"set authorization.onFailure to " + string(config.OnFailureDeny) + " to fail closed, or to " + string(config.OnFailureError) + " to accept that")
		})
	}
	switch {
	case !answer.Transient:
		q.Verdicts.Keep(review.AccessReview, q.origin, entry)
	case answer.Verdict != review.Allow:
		q.Verdicts.Revoke(review.AccessReview, q.origin.Key)
	}
}
