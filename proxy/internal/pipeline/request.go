package pipeline

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/background"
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
