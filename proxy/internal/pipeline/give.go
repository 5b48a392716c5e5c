package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/belief"
	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
)

// maxAsks bounds the calls that one caller waits for. The second is sent after the caller
// came, so only a further denial or purge can call for a third.
const maxAsks = 3

// errEnded is a failure of ours, like a full queue: the webhook did answer.
var errEnded = fmt.Errorf("each allow was ended by a denial or a purge on its way: %w", breaker.ErrQueueTimeout)

// lookUp finds a fresh verdict with nothing parsed, and with it the kind of review.
func (x *exchange) lookUp() (entry cache.Entry, hit bool) {
	if len(x.body.Data) > memory.MaxCacheable {
		return cache.Entry{}, false
	}
	x.review.Kind, entry = x.Verdicts.Lookup(&x.asked)
	return entry, x.review.Kind != review.Unknown
}

// inquire is for a token or access review that has been parsed.
func (x *exchange) inquire() {
	if x.inquiry == nil {
		x.inquiry = x.Verdicts.Inquire(x.asked, x.review, x.claims)
	}
}

// decide answers a token or access review that lookUp could not. An allow that may
// no longer be given is no reason to fail, so the webhook is asked again.
func (x *exchange) decide(ctx context.Context) (response, error) {
	x.inquire()
	for range maxAsks {
		if entry, ok := x.inquiry.Fresh(); ok {
			return x.replay(entry)
		}
		history := x.inquiry.History()
		x.flow = x.rank(history)
		verdict, err := x.share(ctx, history)
		if err != nil {
			res, err := x.fallBack(ctx, history, err)
			if err != nil && ctx.Err() == nil && x.guarded() && history.Stale && !x.inquiry.History().Stale {
				continue // its wait was cut short for a stale allow that has gone since
			}
			return res, err
		}
		if verdict.Answer.Verdict == review.Deny || verdict.Answer.Verdict == review.NoOpinion || x.mayHave(verdict) {
			return x.give(outcomeOf(verdict.Answer, false), verdict.Answer), nil
		}
	}
	return response{}, errEnded
}

// mayHave reports whether this caller may have a call's allow. One who came after the call
// was sent is being given an earlier answer, which lasts no longer than a stored one.
func (x *exchange) mayHave(v store.Verdict) bool {
	life := x.config.Cache.AllowTTL + x.config.Cache.StaleFor
	if x.review.Kind == review.AccessReview {
		life = x.config.Authorization.AllowTTL + x.config.Authorization.StaleFor
	}
	now, expiry := time.Now(), x.claims.Expiry
	ranOut := now.Sub(v.Sent) >= life || expiry.After(v.Sent) && !expiry.After(now)
	return v.Answer.Verdict == review.Allow && !(ranOut && v.Sent.Before(x.arrived)) && !x.inquiry.Ended(v)
}

func (x *exchange) replay(entry cache.Entry) (response, error) {
	allowed := entry.Answer.Verdict == review.Allow
	x.flow = x.rank(cache.History{Standing: allowed, Denied: !allowed})
	if entry.Unbelieved {
		return response{}, belief.ErrLate
	}
	return x.give(outcomeOf(entry.Answer, true), entry.Answer), nil
}

// fallBack looks again for a stale allow: a denial or a purge may have come while we waited.
func (x *exchange) fallBack(ctx context.Context, history cache.History, cause error) (response, error) {
	if x.review.Kind == review.TokenReview && !history.Standing {
		x.inquiry.Shed() // its next try ranks higher
	}
	if errors.Is(cause, context.Canceled) {
		return response{}, cause
	}
	// Just after a start, the store may wait briefly for its peers' news of purges.
	ctx, cancel := context.WithDeadline(ctx, x.wait(true).Until)
	defer cancel()
	stale, ok := x.inquiry.Stale(ctx)
	if !ok {
		return response{}, cause
	}
	res := x.give(event.StaleAllow, stale.Answer)
	res.entry, res.err = stale, cause
	res.cause, _ = classify(cause)
	if errors.Is(cause, errRefreshing) {
		res.cause = event.Refreshing
	}
	return res, nil
}

// give is the only way in which a verdict becomes a reply, so no allow gets past a refuse rule.
func (x *exchange) give(outcome event.Outcome, answer review.Answer) response {
	if rule, refused := x.refusalOf(answer); refused {
		res := x.refuse(rule)
		res.entry.Answer = answer
		return res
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

// refusalOf returns the rule that an allow runs into, if any. It goes by the latest rules,
// which may have come while the review waited. A hit that was not parsed has met them already.
func (x *exchange) refusalOf(answer review.Answer) (config.RefuseRule, bool) {
	rules := x.latestRules.Load()
	if answer.Verdict != review.Allow || x.review.Token.Reveal() == "" || rules.ID() == 0 {
		return config.RefuseRule{}, false
	}
	if rule, refused := rules.Token(x.review.Token, x.claims); refused || !rules.NameUsers() {
		return rule, refused
	}
	return rules.User(answer.Username(x.review.Token))
}

func (x *exchange) refuse(rule config.RefuseRule) response {
	x.inquire()
	x.flow = breaker.Doubtful
	return response{outcome: event.Refused, Reply: x.review.Refusal(), entry: x.inquiry.Drop(), rule: rule}
}
