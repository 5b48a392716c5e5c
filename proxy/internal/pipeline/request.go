package pipeline

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/family"
	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// exchange is one request, and what has been learnt of it so far. Only the
// request's own goroutine touches it.
type exchange struct {
	*Pipeline
	w       http.ResponseWriter
	r       *http.Request
	arrived time.Time
	route   upstream.Route
	// asked leaves out the time-out, which has no bearing on a verdict.
	asked   store.Question
	timeout time.Duration

	// counted means that this request is on the budget, and so that it may wait.
	counted bool
	place   memory.Claim
	body    memory.Payload
	// whole means that the body is all in memory, and parsed that it is a review too.
	whole, parsed bool
	// unread means that more of it is ours to read.
	unread bool

	// inquiry is set for a token or access review that was no plain hit.
	inquiry *store.Inquiry
	review  review.Review
	claims  review.Claims
	family  family.Key
	flow    breaker.Flow
	// byFamily is set for a stranger, whose flow only its family decides.
	byFamily func() breaker.Flow
	// held is a forwarded reply, on its budget until it has been written.
	held memory.Payload
}

func (p *Pipeline) newExchange(w http.ResponseWriter, r *http.Request) exchange {
	x := exchange{Pipeline: p, w: w, r: r, arrived: time.Now(), flow: breaker.New}
	x.route = upstream.Route{Path: r.URL.Path, Query: r.URL.RawQuery}
	if parent := r.Header["Traceparent"]; len(parent) > 0 {
		x.route.Traceparent, x.route.Tracestate = parent[0], strings.Join(r.Header["Tracestate"], ",")
	}
	if !p.target.Client.HasCredentials {
		x.route.Authorization = r.Header.Get("Authorization")
	}
	var rest []string
	for param := range strings.SplitSeq(r.URL.RawQuery, "&") {
		if value, ok := strings.CutPrefix(param, "timeout="); ok {
			x.timeout, _ = time.ParseDuration(value) // an unreadable one is none
		} else if param != "" {
			rest = append(rest, param)
		}
	}
	x.asked = store.Question{
		Name: p.config.Upstream.Identity, Identity: p.identity,
		Path: x.route.Path, Query: strings.Join(rest, "&"), Authorization: x.route.Authorization,
	}
	return x
}

func (x *exchange) release() {
	if x.counted {
		x.HeldRequests.Add(-1)
	}
	x.place.Release()
	x.body.Release()
	x.held.Release()
}

// ServeHTTP answers one request.
func (p *Pipeline) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := p.newExchange(w, r)
	defer x.release()
	x.enter()
	if r.Method != http.MethodPost {
		x.passThrough()
		return
	}
	err := x.readHead()
	switch {
	case err != nil:
		x.reply(response{}, err)
	case x.review.Subkind == review.AuditBatch:
		x.streamBatch()
	case p.config.Mode == config.ModeObserve:
		x.observe()
	default:
		x.reply(x.answer(r.Context()))
	}
}

func (x *exchange) reply(res response, err error) {
	if err != nil {
		res = x.fail(err)
	}
	x.end(res)
	res.write(x.w)
}

// answer is the request path. An error means that the webhook's verdict could
// not be had, which is never the same as a denial.
func (x *exchange) answer(ctx context.Context) (_ response, err error) {
	defer background.Contain(x.Log, &err)
	if !x.whole {
		err = x.readRest(x.timeLeft() / 2) // the other half is the webhook's
		if err != nil {
			return response{}, err
		}
	}

	// A hit needs no parsing, unless the entry has yet to meet today's refuse rules
	// or needs its token put back.
	entry, hit := x.lookUp()
	if hit && entry.Rules == x.rules.ID() && !entry.Answer.NeedsToken() {
		return x.replay(entry)
	}
	err = x.parse()
	if err != nil {
		return response{}, err
	}
	if rule, refused := x.refusal(); refused {
		return x.refuse(rule), nil
	}
	if hit {
		return x.replay(entry)
	}
	if !x.cacheable() {
		return x.forward(ctx)
	}
	return x.decide(ctx)
}

// forward passes a review on byte for byte, through the gate. It may have side
// effects, so it is never cached or merged, repeated only where kube-apiserver would
// repeat it, and never sent for a caller that has already left.
func (x *exchange) forward(ctx context.Context) (response, error) {
	if !x.counted {
		return response{}, memory.ErrAtCapacity
	}
	c, body := x.newCall(false), x.body.HandOver()
	res, err := x.Caller.Ask(ctx, c, x.wait(false), body.Release)
	x.held = res.Held
	return response{outcome: event.Forwarded, Reply: res.Answer.Reply}, err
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
	if failed, ok := errors.AsType[*upstream.Error](res.err); ok {
		e.Failure = failed.Message
	}
	x.Stats.Request(&e)
	x.Audit.Request(x.config.Name, &e)
}
