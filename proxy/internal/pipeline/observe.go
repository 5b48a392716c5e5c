package pipeline

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/internal/belief"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/shadow"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/health"
)

// observation is a request that is forwarded untouched unless a refuse rule is about it, and measured against
// what enforce mode would have done. It feeds the real cache, so that the switch
// to enforce starts warm.
type observation struct {
	*exchange
	// question is set for a token or access review that is all in memory.
	question *question
	// cached is the entry that enforce mode would have answered with.
	cached   cache.Entry
	hit      bool
	hasStale bool
	ending   response
}

var errUnreadUser = fmt.Errorf("the webhook's reply could not be held to check it against the refuse rules: %w", memory.ErrAtCapacity)

func (x *exchange) observe() {
	o := &observation{exchange: x}
	err := o.study()
	if err != nil {
		x.reply(response{}, err)
		return
	}
	if rule, refused := x.refusal(); refused {
		x.reply(x.refuse(rule), nil)
		return
	}
	ctx, giveUp := context.WithCancelCause(x.r.Context())
	defer giveUp(nil)
	// Anyone can cause a login, and here only memory bounds them while the webhook hangs. So one that is
	// late makes way for a newcomer. Turning that away instead would let tokens that hang keep good ones out.
	if x.Budgets.Crowded() {
		select {
		case x.makeWay <- struct{}{}:
		default:
		}
	}
	if x.review.Kind == review.TokenReview {
		late := time.AfterFunc(x.lateAfter(), func() {
			select {
			case <-x.makeWay:
				giveUp(memory.ErrAtCapacity)
			case <-ctx.Done():
			}
		})
		defer late.Stop()
	}
	x.relayReview(ctx, &o.ending, o.send)
}

// study learns what it can of the review. One that cannot be held is streamed, and
// one that cannot be parsed is the webhook's to judge, so long as it names a kind.
// Neither holds for a token that a refuse rule might be about.
func (o *observation) study() (err error) {
	defer background.Contain(o.Log, &err)
	err = o.readRest(0)
	if (errors.Is(err, memory.ErrTooLarge) || errors.Is(err, memory.ErrAtCapacity)) && !o.mayBeRefused() {
		o.flow = o.rank(cache.History{})
		return nil
	} else if err != nil {
		return err
	}
	err = o.parse()
	if o.review.Kind == review.Unknown || !o.parsed && o.mayBeRefused() {
		return err
	}
	if o.parsed && o.cacheable() {
		o.inquire()
		o.cached, o.hit = o.inquiry.Fresh()
		history := o.inquiry.History()
		o.flow = o.rank(history)
		o.question, o.hasStale = o.exchange.question(history), history.Stale
	}
	return nil
}

func (o *observation) mayBeRefused() bool {
	return o.review.Kind == review.TokenReview && o.rules.ID() != 0
}

func (o *observation) send(r *http.Request) (*http.Response, error) {
	c, recorder := o.newCall(o.hasStale), o.Stats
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
	o.held = res.Held
	if res.Relayed == nil {
		return nil, err
	}
	if err == nil && o.question != nil && res.Answer.Verdict != review.Opaque {
		o.ending.answer = res.Answer
		o.compare(res)
	}
	switch _, refused := o.refusalOf(res.Answer); {
	case refused:
		o.ending, err = o.give(event.Refused, res.Answer), errOverruled
	case err == nil && res.Answer.Verdict == review.Opaque && o.mayBeRefused() && o.rules.NameUsers():
		err = errUnreadUser
	default:
		return res.Relayed, nil
	}
	_ = res.Relayed.Body.Close()
	return nil, err
}

// predict starts the call's shadow, unless enforce mode would have made no call.
func (o *observation) predict(c call.Call) *shadow.Run {
	if o.hit && !o.cached.Unbelieved {
		return nil
	}
	if !o.parsed || o.hit {
		o.Stats.Observe(status.Observed{WouldFail: 1})
		return nil
	}
	var key cache.Key
	if o.question != nil {
		key = o.inquiry.Key
	}
	return o.Shadow.Begin(c, o.wait(o.hasStale), key, o.hasStale)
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
	if !typical(o.r) || res.Said == breaker.Denied && !res.Trusted() {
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
		o.Canary.Ask("")
		if failing {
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
	return true
}
