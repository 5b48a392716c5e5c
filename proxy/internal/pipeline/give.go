package pipeline

import (
	"context"
	"errors"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/belief"
	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
)

// lookUp finds a fresh verdict, and with it the kind of review.
func (x *exchange) lookUp() (entry cache.Entry, hit bool) {
	if len(x.body.Data) > memory.MaxCacheable {
		return cache.Entry{}, false
	}
	x.key, x.review.Kind, entry = x.Verdicts.Lookup(store.Question{
		Name: x.config.Upstream.Identity, Identity: x.identity,
		Path: x.route.Path, Query: x.query, Authorization: x.route.Authorization, Body: x.body.Data,
	})
	return entry, x.review.Kind != review.Unknown
}

func (x *exchange) replay(entry cache.Entry) (response, error) {
	allowed := entry.Answer.Verdict == review.Allow
	x.flow = x.rank(cache.History{Standing: allowed, Denied: !allowed})
	if entry.Unbelieved {
		return response{}, belief.ErrLate
	}
	return x.give(outcomeOf(entry.Answer, true), entry.Answer), nil
}

// give is the only way in which a verdict becomes a reply, so no allow, whether
// new, cached, stale or a peer's, gets past a rule that names its user.
func (x *exchange) give(outcome event.Outcome, answer review.Answer) response {
	if answer.Verdict == review.Allow && x.rules.NameUsers() && x.review.Token.Reveal() != "" {
		if rule, refused := x.rules.User(answer.Username(x.review.Token)); refused {
			res := x.refuse(rule)
			res.entry.Answer = answer
			return res
		}
	}
	return response{outcome: outcome, answer: answer, Reply: answer.Fill(x.review.Token)}
}

// refusal returns the rule that turns the token away with no call, if any.
func (x *exchange) refusal() (config.RefuseRule, bool) {
	if x.review.Kind != review.TokenReview {
		return config.RefuseRule{}, false
	}
	return x.rules.Token(x.review.Token, x.claims)
}

func (x *exchange) refuse(rule config.RefuseRule) response {
	ended, _ := x.Verdicts.Revoke(review.TokenReview, x.key)
	x.flow = breaker.Doubtful
	return response{outcome: event.Refused, Reply: x.review.Refusal(), entry: ended, rule: rule}
}

// fallBack looks again for a stale allow: a revocation or a purge may have come
// while we waited.
func (x *exchange) fallBack(ctx context.Context, cause error) (response, error) {
	// Just after a start, the store may wait briefly for its peers' news of purges.
	ctx, cancel := context.WithDeadline(ctx, x.wait(true).Until)
	defer cancel()
	stale, ok := x.Verdicts.Stale(ctx, x.review.Kind, x.key)
	if !ok {
		return response{}, cause
	}
	res := x.give(event.StaleAllow, stale.Answer)
	res.entry = stale
	if res.cause, _ = classify(cause); errors.Is(cause, errRefreshing) {
		res.cause = event.Refreshing
	}
	return res, nil
}
