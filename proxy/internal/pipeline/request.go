package pipeline

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/internal/belief"
	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/event"
	"github.com/breakwater/breakwater/proxy/internal/limits"
	"github.com/breakwater/breakwater/proxy/internal/match"
	"github.com/breakwater/breakwater/proxy/internal/review"
	"github.com/breakwater/breakwater/proxy/internal/verdicts"
)

// ServeHTTP answers one review.
func (p *Pipeline) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := p.newExchange(r)
	defer x.release()
	if p.config.Mode == config.ModeObserve {
		x.observe(w, r)
		return
	}
	res, err := x.answer(w, r)
	if err != nil {
		res = x.fail(r, err)
	}
	x.end(res)
	res.write(w)
}

// answer is the request path. An error means that the webhook's verdict could
// not be had, which is never the same as a denial.
func (x *exchange) answer(w http.ResponseWriter, r *http.Request) (_ response, err error) {
	defer background.Contain(x.Log, &err)
	if r.Method != http.MethodPost {
		return response{}, errBadMethod
	}
	if err := x.enter(w, r); err != nil {
		return response{}, err
	}
	if err := x.read(r, x.target.MaxBodySize); err != nil {
		return response{}, err
	}

	// A hit needs no parsing, unless the entry has yet to meet today's refuse rules
	// or needs its token put back.
	entry, hit := x.lookUp()
	if hit && entry.Rules == x.rulesID && !entry.Answer.NeedsToken() {
		return x.replay(entry)
	}
	if err := x.parse(); err != nil {
		return response{}, err
	}
	if x.refused() {
		x.Verdicts.Revoke(review.TokenReview, x.key)
		x.flow = breaker.Doubtful
		return response{outcome: event.Refused, Reply: x.review.Refusal()}, nil
	}
	if hit {
		return x.replay(entry)
	}
	if !x.review.Kind.Cacheable() {
		return x.forward(r.Context())
	}

	history := x.cache().History(x.key, x.arrived)
	x.flow = x.rank(history)
	answer, err := x.share(r.Context(), history.Stale)
	if err == nil {
		return x.give(outcomeOf(answer, false), answer), nil
	}

	if x.review.Kind == review.TokenReview && !history.Standing {
		x.cache().Shed(x.key)
	}
	if errors.Is(err, context.Canceled) {
		return response{}, err
	}
	// Look again: a revocation or a purge may have come while we waited.
	if stale, ok := x.Verdicts.Stale(r.Context(), x.review.Kind, x.key); ok {
		res := x.give(event.StaleAllow, stale.Answer)
		res.cause, _ = classify(err)
		return res, nil
	}
	return response{}, err
}

// end reports the request, once, before its reply is written.
func (x *exchange) end(res response) {
	x.Stats.Request(&event.Request{
		Review: x.review, Claims: x.claims, Path: x.route.Path, Flow: x.flow,
		Outcome: res.outcome, Cause: res.cause, Answer: res.answer,
	})
}

// lookUp finds a fresh verdict, and with it the kind of review.
func (x *exchange) lookUp() (entry cache.Entry, hit bool) {
	if len(x.body.Data) > limits.MaxCacheable {
		return cache.Entry{}, false
	}
	x.key, x.review.Kind, entry = x.Verdicts.Lookup(verdicts.Question{
		Identity: x.identity, Path: x.route.Path, Query: x.query, Authorization: x.route.Authorization, Body: x.body.Data,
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

// give is the only way in which a verdict becomes a reply.
func (x *exchange) give(outcome event.Outcome, answer review.Answer) response {
	return response{outcome: outcome, answer: answer, Reply: answer.Fill(x.review.Token)}
}

// refused reports whether a rule turns the token away.
func (x *exchange) refused() bool {
	return x.review.Kind == review.TokenReview &&
		slices.ContainsFunc(x.config.Refuse, func(rule config.RefuseRule) bool { return match.Rule(rule, x.review.Token, x.claims) })
}
