package pipeline

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/belief"
	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/call"
	"github.com/breakwater/breakwater/proxy/internal/event"
	"github.com/breakwater/breakwater/proxy/internal/health"
	"github.com/breakwater/breakwater/proxy/internal/limits"
	"github.com/breakwater/breakwater/proxy/internal/review"
	"github.com/breakwater/breakwater/proxy/internal/stats"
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
	ending response
}

func (x *exchange) observe(w http.ResponseWriter, r *http.Request) {
	err := limits.ErrAtCapacity
	if x.counted = x.Budgets.Requests.Take(1); x.counted {
		err = x.read(r, limits.MaxCacheable)
	}
	var o observation
	switch {
	case err == nil:
		o.cached, o.hit = x.lookUp()
		if x.parse() == nil && x.review.Kind.Cacheable() {
			x.flow = x.rank(x.cache().History(x.key, x.arrived))
			o.question, o.typical = x.question(), typical(r)
		}
	case x.counted && (errors.Is(err, limits.ErrTooLarge) || errors.Is(err, limits.ErrAtCapacity)):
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
	seen := stats.Observed{Reviews: 1}
	if o.hit {
		seen.CacheHits = 1
	}
	o.Stats.Observe(seen)
	o.ending.outcome = event.Forwarded
	// Deferred, since ReverseProxy panics to abort a reply that breaks off.
	defer func() {
		o.held.Release()
		o.end(o.ending)
	}()

	ctx, cancel := context.WithTimeout(r.Context(), o.target.Timeout)
	defer cancel()
	// Without this, a caller that does not read would be held for ever.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(o.target.Timeout + largeWriteTimeout))
	(&httputil.ReverseProxy{
		Transport: o,
		Rewrite:   o.rewrite,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			o.ending = failure(err)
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
	case o.question != nil:
		r.Out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(o.body.Data)), nil }
		r.Out.Body, _ = r.Out.GetBody()
	default:
		r.Out.Body = o.body.Rejoin(r.Out.Body)
	}
}

// RoundTrip makes the call for ReverseProxy.
func (o *observation) RoundTrip(r *http.Request) (*http.Response, error) {
	c, recorder := o.newCall(nil), o.Stats
	c.Relay, c.Unjudged = r, true
	c.OnLate = func() { recorder.Observe(stats.Observed{OverDeadline: 1}) }
	if o.question != nil {
		c.OnSend = o.question.sending
	}
	res, err := o.Caller.Do(r.Context(), c)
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

func (o *observation) compare(res call.Result) {
	if o.hit {
		was, is := o.cached.Answer, res.Answer
		switch {
		case was.Verdict != is.Verdict || was.Verdict == review.Allow && !bytes.Equal(was.Body, is.Body):
			o.Stats.Observe(stats.Observed{CacheDisagreed: 1})
		case was.Verdict == review.Allow:
			return // enforce mode would not have asked, so the entry is not renewed
		default:
			// A denial is recorded even so: an allow may have overtaken the cached one.
		}
	}
	if !o.typical || o.refused() {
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
