package proxy

import (
	"errors"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/review"
)

// origin is what was known when a call was sent.
type origin struct {
	cache.Call
	allows allowCount
}

func (x *exchange) origin() origin {
	return origin{Call: cache.Call{Key: x.key, Epoch: x.hook.cacheFor(x.review.Kind).Epoch(), Expiry: x.claims.Expiry}}
}

// sending marks the moment at which a call goes out.
func (o *origin) sending(h *webhook) { o.Sent, o.allows = time.Now(), h.witness.count() }

// settle decides whether to believe an answer, and stores it. An error is a
// denial that was not believed. confirm consults the canary; it may be nil.
//
// A webhook whose backend is down denies good tokens, and kube-apiserver would
// cache that. So a denial is doubted when it is late or the canary fails too.
// Doubt never makes an allow: it only leaves a standing one to run out its time.
func (pol *policy) settle(r review.Review, origin origin, answer review.Answer, late bool, confirm func() error) error {
	h := pol.hook
	entry := cache.Entry{Answer: answer, Rules: pol.rulesID}
	if r.Kind == review.AccessReview {
		origin.Owner.User = h.proxy.hasher.Sum(cache.OfUser, nil, r.User)
		pol.settleAccess(origin.Call, entry)
		return nil
	}
	origin.Owner.Token = h.proxy.hasher.Sum(cache.OfToken, nil, r.Token.Reveal())
	if answer.Verdict == review.Allow {
		origin.Owner.User = h.proxy.hasher.Sum(cache.OfUser, nil, answer.User)
		h.tokens.Store(origin.Call, entry)
		h.witness.allowed(origin.Owner.Token)
		return nil
	}

	switch history := h.tokens.History(origin.Key, time.Now()); {
	case history.Standing && confirm != nil && h.canary.hasPassed(pol):
		err := confirm()
		if errors.Is(err, errCanaryFailed) || err != nil && history.Stale {
			return err
		}
		entry.Unbelieved = err != nil // the canary passes, and the allow shields nothing
	case late && history.Standing:
		// Revoked tokens that keep retrying cast doubt on each other, so none is ever
		// confirmed. Once such an allow shields nothing, it must not keep its rank.
		found := h.witness.weigh(h.tokens, origin)
		if found == unproven || found == singledOut && history.Stale {
			return errLateDenial
		}
		entry.Unbelieved = found != confirmed
	default:
		entry.Unbelieved = late
	}
	if entry.Unbelieved {
		// Remembered, so that a repeat costs no slot, but never given as a denial.
		entry.Answer.Body = nil
		h.tokens.Store(origin.Call, entry)
		return errLateDenial
	}
	h.tokens.Store(origin.Call, entry)
	return nil
}

// settleAccess believes every verdict, late or not: turning a denial into a
// failure could let the next authorizer allow the request.
func (pol *policy) settleAccess(origin cache.Call, entry cache.Entry) {
	h, answer := pol.hook, entry.Answer
	if answer.Verdict == review.Deny && !pol.Authorization.OnFailureSet {
		h.warnDenial.Do(func() {
			h.log.Warn("the webhook gives explicit denials, which kube-apiserver skips whenever a review fails or is shed; " +
				"set authorization.onFailure to " + string(config.OnFailureDeny) + " to fail closed, or to " + string(config.OnFailureError) + " to accept that")
		})
	}
	switch {
	case !answer.Transient:
		h.access.Store(origin, entry)
	case answer.Verdict != review.Allow:
		h.access.Revoke(origin.Key)
	}
}
