package pipeline

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/internal/belief"
	"github.com/breakwater/breakwater/proxy/internal/limits"
	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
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
	if hit && entry.Rules == x.rules.ID() && !entry.Answer.NeedsToken() {
		return x.replay(entry)
	}
	if err := x.parse(); err != nil {
		return response{}, err
	}
	if rule, refused := x.refusal(); refused {
		return x.refuse(rule), nil
	}
	if hit {
		return x.replay(entry)
	}
	if !x.review.Kind.Cacheable() {
		return x.forward(r.Context())
	}

	history := x.cache().History(x.key, x.arrived)
	x.flow = x.rank(history)
	answer, err := x.share(r.Context(), history)
	if err == nil {
		return x.give(outcomeOf(answer, false), answer), nil
	}

	if x.review.Kind == review.TokenReview && !history.Standing {
		x.turnedAway(err)
	}
	if errors.Is(err, context.Canceled) {
		return response{}, err
	}
	return x.fallBack(r.Context(), err)
}

// end reports the request, once, before its reply is written.
func (x *exchange) end(res response) {
	e := event.Request{
		Review: x.review, Claims: x.claims, Path: x.route.Path, Flow: x.flow,
		Outcome: res.outcome, Cause: res.cause, Answer: res.answer,
		User: cmp.Or(x.review.User, x.review.Requester), Age: res.entry.Age, Origin: res.entry.Origin, Rule: res.rule,
	}
	if res.entry.Answer.Verdict == review.Allow {
		e.User = x.review.UserIn(res.entry.Answer)
	}
	x.Stats.Request(&e)
	x.Audit.Request(x.config.Name, &e)
}

// lookUp finds a fresh verdict, and with it the kind of review.
func (x *exchange) lookUp() (entry cache.Entry, hit bool) {
	if len(x.body.Data) > limits.MaxCacheable {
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
	ctx, cancel := context.WithTimeout(ctx, x.timeLeft())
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
