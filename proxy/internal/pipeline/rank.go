package pipeline

import (
	"crypto/subtle"
	"hash/maphash"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/review"
)

// anonymous is the one user whose access reviews anyone can cause. The kubelet's
// probes of kube-apiserver are anonymous too, and must not be shed behind junk.
const anonymous = "system:anonymous"

// rank picks a flow from the token's own history. Its claims and its family can
// only lower it.
func (x *exchange) rank(history cache.History) breaker.Flow {
	switch {
	case x.review.User == anonymous && !x.review.Probe:
		return breaker.Doubtful
	case x.isCallback():
		return breaker.Known
	case x.review.Kind != review.TokenReview, history.Standing:
		return breaker.Known
	case history.Denied, x.claims.ServiceAccount && (!history.Shed || !x.Families.Passes(x.review.Token, x.claims)):
		return breaker.Doubtful
	case history.Shed && !x.Families.Unproven(x.review.Token, x.claims):
		return breaker.Returning
	default:
		x.byFamily = x.familyRank()
		return x.byFamily()
	}
}

// familyRank goes on deciding while the call waits. The first denials of a flood
// then move the rest of it out of the way of logins, and the first allow of a burst
// clears a family that a few expired tokens had condemned.
func (x *exchange) familyRank() func() breaker.Flow {
	families := x.Families
	key := families.Meet(x.review.Token, x.claims)
	return func() breaker.Flow {
		if families.Doubtful(key) {
			return breaker.Doubtful
		}
		return breaker.New
	}
}

// isCallback reports whether this is the token with which the webhook calls
// kube-apiserver. Its workers wait for that review, so it must never wait for them.
func (x *exchange) isCallback() bool {
	callback := x.callback.Reveal()
	return callback != "" && subtle.ConstantTimeCompare([]byte(callback), []byte(x.review.Token.Reveal())) == 1
}

// newCall is the one place where a request becomes a call.
func (x *exchange) newCall(hasStale bool) call.Call {
	wait := x.wait(hasStale)
	patient := x.review.Kind == review.TokenReview && !hasStale && x.flow != breaker.Doubtful
	req := breaker.Request{
		Lane: call.Lane(x.review.Kind, x.flow), Ranker: x.byFamily,
		Deadline: wait.Until, FailsAfter: x.failsAfter(), Guarded: !wait.RefuseAt.IsZero(),
		AwaitsProbe: !hasStale && x.flow != breaker.Doubtful && x.config.Deadline.Auto,
	}
	if x.isCallback() {
		req.Lane, req.Aside, req.Reserved = call.Lane(review.Unknown, breaker.Known), true, true
	}
	if !x.review.Kind.Cacheable() {
		req.Service = x.route.Path // each path may fail alone
	}
	if who := x.review.Source(); who != "" {
		req.Source = breaker.Source(maphash.Comparable(x.Seed, [2]string{req.Service, who}) | 1)
	}
	route := x.route
	route.Spread = x.review.Spread()
	return call.Call{Target: x.target, Review: x.review, Route: route, Body: x.body.Data, LateAfter: x.lateAfter(), Patient: patient, Request: req}
}
