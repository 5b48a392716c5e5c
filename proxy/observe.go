package proxy

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/health"
	"github.com/breakwater/breakwater/proxy/internal/review"
)

// observation is a request that is forwarded untouched, and measured against
// what enforce mode would have done. It feeds the real cache, so that the switch
// to enforce starts warm.
type observation struct {
	*exchange
	origin origin
	// cached is the entry that enforce mode would have answered with.
	cached cache.Entry
	hit    bool
	// whole is a token or access review that is all in memory; typical is one sent
	// as enforce mode would send it, so that its verdict holds there too.
	whole, typical bool
	err            error
}

func (pol *policy) observe(w http.ResponseWriter, r *http.Request) {
	x, h := newExchange(pol, r), pol.hook
	defer x.release()
	err := errAtCapacity
	if x.inside = h.door.enter(); x.inside {
		// A body past the limit or the budget is streamed instead.
		if err = x.read(r, maxCacheable); errors.Is(err, errTooLarge) || errors.Is(err, errAtCapacity) {
			x.review.Kind = review.Sniff(x.body.data).Kind
			x.flow = x.rank(cache.History{})
			(&observation{exchange: &x}).relay(w, r)
			return
		}
	}
	if err != nil {
		x.reply(w, failure(err))
		return
	}
	o := &observation{exchange: &x}
	o.cached, o.hit = x.lookUp()
	if o.whole = x.parse() == nil && x.review.Kind.Cacheable(); o.whole {
		x.flow = x.rank(h.cacheFor(x.review.Kind).History(x.key, x.arrived))
		o.origin, o.typical = x.origin(), typical(r)
	}
	o.relay(w, r)
}

func (o *observation) relay(w http.ResponseWriter, r *http.Request) {
	h, kind, deadline := o.hook, o.review.Kind, o.lateAfter()
	var callers atomic.Int32
	callers.Store(1)
	slot, overCap := h.gate.Force(breaker.Request{Lane: laneOf(kind, o.flow), Hold: o.Upstream.Timeout, Callers: &callers})
	defer slot.Done(breaker.Neutral)
	h.tally.observed(func(n *Observed) {
		n.Reviews++
		n.OverCap += count(overCap)
		n.CacheHits += count(o.hit)
	})

	o.origin.sending(h)
	timer := time.AfterFunc(deadline, func() {
		h.noteLate(kind, deadline)
		h.tally.observed(func(n *Observed) { n.OverDeadline++ })
	})
	outcome := OutcomeForwarded
	// Deferred, since ReverseProxy panics to abort a reply that breaks off.
	defer func() {
		late := !timer.Stop()
		if outcome != OutcomeCallerLeft {
			h.noteCall(kind, time.Since(o.origin.Sent), late, o.err)
		}
		h.tally.review(kind, o.flow, outcome)
	}()

	ctx, cancel := context.WithTimeout(r.Context(), o.Upstream.Timeout)
	defer cancel()
	// Without this, a caller that does not read would keep the slot for ever.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(o.Upstream.Timeout + largeWriteTimeout))
	(&httputil.ReverseProxy{
		Transport:      o.client,
		Rewrite:        o.rewrite,
		ModifyResponse: o.inspect,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if o.err = o.client.Explain(err); r.Context().Err() != nil {
				o.err = context.Canceled
			}
			res := failure(o.err)
			outcome = res.outcome
			res.write(w)
		},
	}).ServeHTTP(w, r.WithContext(ctx))
}

func (o *observation) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL, r.Out.Host = o.client.Target(o.route), ""
	if o.client.HasCredentials {
		r.Out.Header.Del("Authorization")
	}
	switch {
	case r.Out.Body == nil:
	case o.whole:
		r.Out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(o.body.data)), nil }
		r.Out.Body, _ = r.Out.GetBody()
	default:
		r.Out.Body = rejoin(o.body.data, r.Out.Body)
	}
}

// inspect reads the verdict from a copy of the reply.
func (o *observation) inspect(resp *http.Response) error {
	o.hook.noteCertificate(resp)
	resp.Header.Set(outcomeHeader, string(OutcomeForwarded))
	if !o.whole {
		_, o.err = o.interpret(review.Review{Kind: review.Other}, resp, nil)
		if o.review.Kind == review.Unknown {
			o.err = nil // the webhook may well refuse what is no review
		}
		return nil
	}
	var err error
	o.held, err = o.hook.door.replies.read(resp.Body, resp.ContentLength, maxCacheable)
	if err != nil && !errors.Is(err, errTooLarge) && !errors.Is(err, errAtCapacity) {
		return err
	}
	resp.Body = rejoin(o.held.data, resp.Body)
	if err == nil {
		var answer review.Answer
		if answer, o.err = o.interpret(o.review, resp, decoded(resp, o.held.data)); o.err == nil {
			o.compare(answer)
		}
	}
	return nil
}

func (o *observation) compare(answer review.Answer) {
	if o.hit {
		was := o.cached.Answer
		switch {
		case was.Verdict != answer.Verdict || was.Verdict == review.Allow && !bytes.Equal(was.Body, answer.Body):
			o.hook.tally.observed(func(n *Observed) { n.CacheDisagreed++ })
		case was.Verdict == review.Allow:
			return // enforce mode would not have asked, so the entry is not renewed
		default:
			// A denial is settled even so: an allow may have overtaken the cached one.
		}
	}
	if !o.typical || o.review.Kind == review.TokenReview && o.refuses(o.review.Token, o.claims) {
		return
	}
	// Nobody may wait for the canary here, so its last result stands in. That says
	// nothing of a late denial, since in an overload the canary gets no slot.
	var confirm func() error
	late := time.Since(o.origin.Sent) > o.Deadline
	if failing := o.hook.conditionIs(health.Condition.Failing, health.CanaryPasses); failing || !late {
		confirm = func() error {
			if o.hook.askCanary(); failing {
				return errCanaryFailed
			}
			return nil
		}
	}
	// Believed or not, the caller gets the webhook's own reply.
	_ = o.settle(o.review, o.origin, answer, late, confirm)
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

// decoded undoes the gzip that the caller asked the webhook for.
func decoded(resp *http.Response, body []byte) []byte {
	if resp.Header.Get("Content-Encoding") != "gzip" {
		return body
	}
	r, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil
	}
	if body, err = io.ReadAll(io.LimitReader(r, maxCacheable+1)); err != nil || len(body) > maxCacheable {
		return nil
	}
	return body
}

// rejoin puts what was read of a body back before the rest.
func rejoin(read []byte, rest io.ReadCloser) io.ReadCloser {
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(read), rest), rest}
}

func count(yes bool) uint64 {
	if yes {
		return 1
	}
	return 0
}
