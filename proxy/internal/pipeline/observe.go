package pipeline

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/belief"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/shadow"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/health"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// observation is a request that is forwarded untouched, and measured against
// what enforce mode would have done. It feeds the real cache, so that the switch
// to enforce starts warm.
type observation struct {
	exchange
	// question is set for a token or access review that is all in memory.
	question *question
	// typical is a request as enforce mode would send it, whose verdict holds there too.
	typical bool
	// cached is the entry that enforce mode would have answered with.
	cached cache.Entry
	hit    bool
	// whole means that the body is all in memory, and parsed that it is a review too.
	whole, parsed bool
	hasStale      bool
	ending        response
}

func (x *exchange) observe(w http.ResponseWriter, r *http.Request) {
	err := memory.ErrAtCapacity
	if x.counted = x.Budgets.Requests.Take(1); x.counted {
		err = x.read(r, x.target.MaxBodySize)
	}
	var o observation
	switch {
	case err == nil:
		o.cached, o.hit = x.lookUp()
		if o.whole, o.parsed = true, x.parse() == nil; o.parsed && x.review.Kind.Cacheable() {
			history := x.cache().History(x.key, x.arrived)
			x.flow = x.rank(history)
			o.question, o.typical, o.hasStale = x.question(history), typical(r), history.Stale
		}
	case x.counted && (errors.Is(err, memory.ErrTooLarge) || errors.Is(err, memory.ErrAtCapacity)):
		// A body past the limit or the budget is streamed instead.
		x.review.Kind = review.Sniff(x.body.Data).Kind
		x.flow = x.rank(cache.History{})
	default:
		res := failure(err)
		x.end(res)
		res.write(w)
		return
	}
	o.exchange = *x
	o.relay(w, r)
}

func (o *observation) relay(w http.ResponseWriter, r *http.Request) {
	o.ending.outcome = event.Forwarded
	// Deferred, since ReverseProxy panics to abort a reply that breaks off.
	defer func() {
		o.held.Release()
		o.end(o.ending)
	}()

	limited, cancel := context.WithTimeout(r.Context(), o.target.Timeout)
	defer cancel()
	ctx, giveUp := context.WithCancelCause(limited)
	defer giveUp(nil)
	defer o.relays.remove(o.relays.add(time.Now().Add(o.lateAfter()), giveUp))
	// Without this, a caller that does not read would be held for ever.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(o.target.Timeout + largeWriteTimeout))
	(&httputil.ReverseProxy{
		Transport: o,
		Rewrite:   o.rewrite,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if errors.Is(context.Cause(ctx), memory.ErrAtCapacity) {
				err = memory.ErrAtCapacity
			}
			o.ending = failure(err)
			// kube-apiserver asks again after a lost connection, and a 503 would stop it.
			if lost, ok := errors.AsType[*upstream.Error](err); ok && call.Retried(o.review, lost) {
				o.ending.Reply = review.Failure(http.StatusInternalServerError, "breakwater: "+err.Error())
			}
			o.ending.write(w)
		},
	}).ServeHTTP(w, r.WithContext(ctx))
}

func (o *observation) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL, r.Out.Host = o.target.Client.Target(o.route), ""
	if o.target.Client.HasCredentials {
		r.Out.Header.Del("Authorization")
	}
	switch {
	case r.Out.Body == nil:
	case o.whole:
		r.Out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(o.body.Data)), nil }
		r.Out.Body, _ = r.Out.GetBody()
	default:
		r.Out.Body = o.body.Rejoin(r.Out.Body)
	}
}

// RoundTrip makes the call for ReverseProxy.
func (o *observation) RoundTrip(r *http.Request) (*http.Response, error) {
	c, recorder := o.newCall(nil, o.hasStale), o.Stats
	seen, run := status.Observed{Reviews: 1}, o.predict(c)
	if o.hit {
		seen.CacheHits = 1
	}
	if run == nil || !run.Repeat {
		recorder.Observe(seen)
	}
	c.Relay, c.Unread = r, !o.parsed
	c.OnLate = func(string) { recorder.Observe(status.Observed{OverDeadline: 1}) }
	if o.question != nil {
		c.OnSend = o.question.sending
	}
	res, err := o.Caller.Do(r.Context(), c)
	if run != nil {
		run.End(res, err)
	}
	if o.held = res.Held; res.Relayed == nil {
		return nil, err
	}
	res.Relayed.Header.Set(outcomeHeader, string(event.Forwarded))
	if err == nil && o.question != nil && res.Answer.Verdict != review.Opaque {
		o.ending.answer = res.Answer
		o.compare(res)
	}
	return res.Relayed, nil
}

// predict starts the call's shadow, unless enforce mode would have made no call.
func (o *observation) predict(c call.Call) *shadow.Run {
	if _, refused := o.refusal(); refused || o.hit && !o.cached.Unbelieved {
		return nil
	}
	if !o.parsed || o.hit {
		o.Stats.Observe(status.Observed{WouldFail: 1})
		return nil
	}
	var key cache.Key
	if o.question != nil {
		key = o.key
	}
	return o.Shadow.Begin(c, key, o.hasStale)
}

func (o *observation) compare(res call.Result) {
	if o.hit {
		was, is := o.cached.Answer, res.Answer
		switch {
		case was.Verdict != is.Verdict || was.Verdict == review.Allow && !bytes.Equal(was.Body, is.Body):
			o.Stats.Observe(status.Observed{CacheDisagreed: 1})
		case was.Verdict == review.Allow:
			return // enforce mode would not have asked, so the entry is not renewed
		default:
			// A denial is recorded even so: an allow may have overtaken the cached one.
		}
	}
	if _, refused := o.refusal(); refused || !o.typical || res.Said == breaker.Denied && !res.Trusted() {
		return
	}
	// Nobody may wait for the canary here, so its last result stands in. That says
	// nothing of a late denial, since in an overload the canary gets no slot.
	// Believed or not, the caller gets the webhook's own reply.
	_ = o.question.record(res, func() belief.Canary {
		failing := o.Caller.Health.Failing(health.CanaryPasses)
		if res.Late && !failing {
			return belief.NoCanary
		}
		if o.Canary.Ask(); failing {
			return belief.CanaryFails
		}
		return belief.CanaryPasses
	})
}

// typical reports whether a request has nothing beyond the cache key that a
// webhook might base its verdict on.
func typical(r *http.Request) bool {
	for name := range r.Header {
		switch name {
		case "Accept", "Accept-Encoding", "Authorization", "Connection", "Content-Length", "Content-Type", "User-Agent",
			"Baggage", "Traceparent", "Tracestate", "X-Request-Id",
			"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto": // ReverseProxy drops these
		default:
			return false
		}
	}
	return r.Method == http.MethodPost
}
