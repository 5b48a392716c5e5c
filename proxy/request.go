package proxy

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/review"
)

// ServeHTTP answers one review.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	pol := p.route(r.URL.Path)
	if pol == nil {
		p.unrouted.Add(1)
		failure(errNoRoute).write(w)
		return
	}
	if pol.Mode == config.ModeObserve {
		pol.observe(w, r)
		return
	}
	x := newExchange(pol, r)
	defer x.release()
	res, err := x.answer(w, r)
	if err != nil {
		res = x.fail(r, err)
	}
	x.reply(w, res)
}

// answer is the request path. An error means that the webhook's verdict could
// not be had, which is never the same as a denial.
func (x *exchange) answer(w http.ResponseWriter, r *http.Request) (_ response, err error) {
	h := x.hook
	defer h.contain(&err)
	if r.Method != http.MethodPost {
		return response{}, errBadMethod
	}
	if err := x.enter(w, r); err != nil {
		return response{}, err
	}
	if err := x.read(r, maxBody); err != nil {
		return response{}, err
	}

	// The key covers the whole body, so a hit needs no parsing, unless the entry
	// has yet to meet today's refuse rules or needs its token put back.
	entry, hit := x.lookUp()
	if hit && entry.Rules == x.rulesID && !entry.Answer.NeedsToken() {
		return x.replay(entry)
	}
	if err := x.parse(); err != nil {
		return response{}, err
	}
	if x.review.Kind == review.TokenReview && x.refuses(x.review.Token, x.claims) {
		h.tokens.Revoke(x.key)
		x.flow = breaker.Doubtful
		return response{OutcomeRefused, x.review.Refusal()}, nil
	}
	if hit {
		return x.replay(entry)
	}
	if !x.review.Kind.Cacheable() {
		return x.forward(r.Context())
	}

	store := h.cacheFor(x.review.Kind)
	history := store.History(x.key, x.arrived)
	x.flow = x.rank(history)
	answer, err := x.share(r.Context(), history.Stale)
	if err == nil {
		return response{outcomeOf(answer, false), answer.Fill(x.review.Token)}, nil
	}

	if x.review.Kind == review.TokenReview && !history.Standing {
		store.Shed(x.key)
	}
	if errors.Is(err, context.Canceled) {
		return response{}, err
	}
	// Look again: a revocation or a purge may have come while we waited.
	if stale, ok := store.Stale(x.key, time.Now()); ok {
		cause, _ := classify(err)
		h.tally.stale(cause)
		return response{OutcomeStaleAllow, stale.Answer.Fill(x.review.Token)}, nil
	}
	return response{}, err
}

// lookUp finds a fresh verdict, and with it the kind of review.
func (x *exchange) lookUp() (cache.Entry, bool) {
	if len(x.body.data) > maxCacheable {
		return cache.Entry{}, false
	}
	x.key = x.hook.proxy.hasher.Sum(cache.OfReview, x.body.data, x.identity, x.route.Path, x.query, x.route.Authorization)
	now := time.Now() // not the arrival: the body may have been slow
	for _, kind := range [...]review.Kind{review.TokenReview, review.AccessReview} {
		if entry, ok := x.hook.cacheFor(kind).Fresh(x.key, now); ok {
			x.review.Kind = kind
			return entry, true
		}
	}
	return cache.Entry{}, false
}

func (x *exchange) replay(entry cache.Entry) (response, error) {
	allowed := entry.Answer.Verdict == review.Allow
	x.flow = x.rank(cache.History{Standing: allowed, Denied: !allowed})
	if entry.Unbelieved {
		return response{}, errLateDenial
	}
	return response{outcomeOf(entry.Answer, true), entry.Answer.Fill(x.review.Token)}, nil
}

// anonymous is the one user whose access reviews anyone can cause. The kubelet's
// probes of kube-apiserver are anonymous too, and must not be shed behind junk.
const anonymous = "system:anonymous"

// rank picks a flow from the token's own history. Its claims can only lower it.
func (x *exchange) rank(history cache.History) breaker.Flow {
	switch {
	case x.review.User == anonymous && !x.review.Probe:
		return breaker.Doubtful
	case history.SingledOut && history.Stale:
		// Probably revoked. If not, it has stale answers for as long as it ranks low.
		return breaker.Doubtful
	case x.review.Kind != review.TokenReview, history.Standing:
		return breaker.Known
	case history.Denied, x.claims.ServiceAccount:
		return breaker.Doubtful
	case history.Shed:
		return breaker.Returning
	default:
		return breaker.New
	}
}
