package pipeline

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/internal/belief"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// question is a token or access review from its asking to its verdict's storing,
// which may be long after its caller has left.
type question struct {
	*Pipeline
	inquiry *store.Inquiry
	review  review.Review
	claims  review.Claims
	token   belief.Token
	// before is the history as of the asking.
	before cache.History
}

func (x *exchange) question(history cache.History) *question {
	token := belief.Token{Key: x.inquiry.Bearer, Family: uint64(x.family)}
	return &question{Pipeline: x.Pipeline, inquiry: x.inquiry, review: x.review, claims: x.claims, token: token, before: history}
}

// fly is the shared call: slot, webhook, belief, cache.
func (q *question) fly(ctx context.Context, c call.Call, body *memory.Payload) (_ store.Verdict, err error) {
	defer body.Release()
	defer background.Contain(q.Log, &err)
	// Another flight may have landed between the leader's lookup and its joining.
	if _, ok := q.inquiry.Fresh(); ok {
		return store.Verdict{}, nil
	}
	isToken := q.review.Kind == review.TokenReview
	c.OnSend = q.sending
	if isToken && q.before.Standing && c.Lane.Flow == breaker.Known && q.Canary.Armed() {
		c.OnLate = q.Canary.Ask // by the time of the denial, an outage may be over
	}
	record := func(res call.Result) error {
		return q.record(res, func() belief.Canary { return q.Canary.Consult(res.Replica, res.Sent) })
	}
	c.OnNewer = func(res call.Result) { _ = record(res) } // the callers have had their answer
	res, err := q.Caller.Do(ctx, c)
	body.Release()
	if err != nil {
		q.recordError(res, err)
		return store.Verdict{}, err
	}
	if isToken && (q.before.Standing || res.Answer.Verdict == review.Allow) {
		q.Canary.Learn(q.review.APIVersion, c.Route)
	}
	return q.verdict(res), record(res)
}

func (q *question) sending(replica string) {
	if q.before.AnyAllow && q.review.Kind == review.TokenReview { // the witness hears of nobody else
		q.Witness.Sending(replica, &q.token)
	}
}

func (q *question) verdict(res call.Result) store.Verdict {
	return store.Verdict{Answer: res.Answer, Sent: res.Sent, After: q.before.Serial}
}

// record files an answer. An error is a denial that was not believed. consult asks the canary.
func (q *question) record(res call.Result, consult func() belief.Canary) error {
	if q.review.Kind == review.AccessReview {
		q.recordAccess(res)
		return nil
	}
	allowed := res.Answer.Verdict == review.Allow
	// A late denial in an outage says nothing of the token's family.
	if !q.before.Standing && (!res.Late || allowed || q.Witness.AllowedSince(res.Sent)) {
		q.Families.Record(q.review.Token, q.claims, allowed)
	}
	if !allowed {
		return q.recordDenial(res, consult)
	}
	q.Witness.Allowed(res.Replica, &q.token, res.Sent, res.Late)
	q.Canary.SawAllow(res.Replica)
	if !res.Late {
		q.Verdicts.Allowed()
	}
	// Kept as having met the rules, a refused user's allow would be a hit that nobody checks.
	_, refused := q.rules.User(res.Answer.User)
	_, stillRefused := q.latestRules.Load().User(res.Answer.User)
	if !refused {
		q.inquiry.Allow(q.verdict(res), q.rules.ID())
	} else if !stillRefused {
		q.inquiry.Allow(q.verdict(res), 0)
	}
	return nil
}

// recordAccess doubts no verdict: turning a denial into a failure could let the next
// authorizer allow the request. A late one just leaves a later call's allow in its place.
func (q *question) recordAccess(res call.Result) {
	switch answer := res.Answer; {
	case answer.Verdict == review.Allow:
		if !answer.Transient {
			q.inquiry.Allow(q.verdict(res), q.rules.ID())
		}
	case !res.Late || !q.inquiry.History().Sent.After(res.Sent):
		// No opinion could let a request through too, so it does not outlive a denial.
		fit := !answer.Transient && (answer.Verdict == review.Deny || !q.inquiry.Ended(q.verdict(res)))
		q.inquiry.Deny(time.Now())
		if fit {
			q.inquiry.Remember(cache.Entry{Answer: answer, Rules: q.rules.ID()}, res.Sent)
		}
	}
}

func (q *question) recordDenial(res call.Result, consult func() belief.Canary) error {
	at, standing := time.Now(), q.inquiry.History()
	denial := belief.Denial{Late: res.Late, Standing: standing.AnyAllow}
	if standing.AnyAllow && q.Canary.Armed() {
		denial.Canary = consult()
		standing = q.inquiry.History()
	}
	denial.Stale, denial.Overtaken = standing.Stale, standing.Sent.After(res.Sent)
	decision, doubt := belief.Weigh(denial, func() bool { return q.Witness.Strike(res.Replica, &q.token, belief.LateDenial) })

	entry := cache.Entry{Answer: res.Answer.WithoutReason(), Rules: q.rules.ID()}
	switch {
	case decision == belief.Doubt:
		return doubt
	case decision == belief.Remember:
		entry.Unbelieved, entry.Answer.Body = true, nil
		if denial.Standing {
			q.inquiry.Lapse()
		}
	case !denial.Standing && q.Canary.IsSet():
		// No stranger waits for the canary, but it must pass before a peer's allow is ended.
		// One that is not armed may be about to be, by that very peer.
		vouch := q.inquiry.DenyUnchecked(at)
		if vouch != nil {
			q.Canary.AskSoon(res.Replica, vouch)
		}
	default:
		q.inquiry.Deny(at)
	}
	q.inquiry.Remember(entry, res.Sent)
	return doubt
}

// recordError ends the allows of a token that the webhook refuses by failing. Neither
// a connection that was never made nor a plea to slow down is about the token.
func (q *question) recordError(res call.Result, err error) {
	failure, ok := errors.AsType[*upstream.Error](err)
	if !ok || !q.before.Standing || q.review.Kind != review.TokenReview || failure.Unsent() || failure.Reason == call.ReasonLeftOut ||
		failure.Status == http.StatusTooManyRequests || q.inquiry.History().Sent.After(res.Sent) {
		return
	}
	refused := q.Witness.Strike(res.Replica, &q.token, belief.Error)
	if refused {
		q.inquiry.Deny(time.Now())
	} else if q.Canary.Armed() {
		q.Canary.AskSoon(res.Replica, nil)
	}
}
