package proxy

import (
	"sync"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/review"
)

// settle decides whether to believe an answer, and stores it. An error is a
// denial that was not believed. canaryPasses asks the canary; it may be nil.
//
// A webhook whose backend is down denies good tokens, and kube-apiserver would
// cache that. So a denial is doubted when it is late or the canary fails too.
// Doubt never makes an allow: it only leaves a standing one to run out its time.
func (pol *policy) settle(r review.Review, origin cache.Call, answer review.Answer, late bool, canaryPasses func() bool) error {
	h := pol.hook
	entry := cache.Entry{Answer: answer, Rules: pol.rulesID}
	if r.Kind == review.AccessReview {
		pol.settleAccess(origin, entry)
		return nil
	}
	origin.Owner.Token = h.proxy.hasher.Sum(cache.OfToken, nil, r.Token.Reveal())
	if answer.Verdict == review.Allow {
		origin.Owner.User = h.proxy.hasher.Sum(cache.OfUser, nil, answer.User)
		h.tokens.Store(origin, entry)
		h.witness.allowed(origin.Owner.Token)
		return nil
	}

	switch standing := h.tokens.History(origin.Key, origin.Sent).Standing; {
	case standing && canaryPasses != nil && h.canary.hasPassed(pol):
		if !canaryPasses() {
			return errCanaryFailed
		}
	case late && standing:
		if !h.witness.confirms(h.tokens, origin) {
			return errLateDenial
		}
	case late:
		// Remembered, so that a repeat costs no slot, but never given as a denial.
		entry.Unbelieved, entry.Answer.Body = true, nil
		h.tokens.Store(origin, entry)
		return errLateDenial
	}
	h.tokens.Store(origin, entry)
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

// witness tells a webhook that is slow to deny one revoked token from one that
// denies everyone slowly.
type witness struct {
	mu sync.Mutex
	// seen counts allows, and late denials of standing allows.
	seen cache.Suspicion
	// last is the token allowed last; beforeLast is the count of allows as of the
	// last one for any other token.
	last       cache.Key
	beforeLast uint64
}

func (w *witness) allowed(token cache.Key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if token != w.last {
		w.last, w.beforeLast = token, w.seen.Allows
	}
	w.seen.Allows++
}

// confirms records a late denial of a standing allow. It is believed if it is a
// repeat, and in between the webhook allowed another token and cast doubt on no
// other standing allow.
func (w *witness) confirms(store *cache.Cache, origin cache.Call) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen.Doubts++
	previous := store.Suspect(origin.Key, w.seen)
	othersAllowed := w.seen.Allows
	if w.last == origin.Owner.Token {
		othersAllowed = w.beforeLast
	}
	return previous.Doubts != 0 && previous.Doubts == w.seen.Doubts-1 && othersAllowed > previous.Allows
}
