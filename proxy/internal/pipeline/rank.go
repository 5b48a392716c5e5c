package pipeline

import (
	"crypto/subtle"
	"errors"
	"hash/maphash"
	"sync/atomic"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/family"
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
	case history.SingledOut && history.Stale:
		// Probably revoked. If not, it has stale answers for as long as it ranks low.
		return breaker.Doubtful
	case x.review.Kind != review.TokenReview, history.Standing:
		return breaker.Known
	case history.Denied, x.claims.ServiceAccount && (!history.Shed || !x.Families.Passes(x.review.Token, x.claims)):
		return breaker.Doubtful
	case history.Shed:
		return breaker.Returning
	default:
		x.byFamily = &familyRank{x.Families, x.review.Token, x.claims}
		return x.byFamily.Flow()
	}
}

// familyRank goes on deciding while the call waits. The first denials of a flood
// then move the rest of it out of the way of logins, and the first allows of a burst
// clear a family that a few expired tokens had condemned.
type familyRank struct {
	families *family.Tracker
	token    review.Token
	claims   review.Claims
}

func (f *familyRank) Flow() breaker.Flow {
	if f.families.Doubtful(f.token, f.claims) {
		return breaker.Doubtful
	}
	return breaker.New
}

// turnedAway raises the rank of a stranger's next try. One whom an open circuit has
// turned away at that rank starts afresh, since junk that retries may be keeping it open.
func (x *exchange) turnedAway(err error) {
	if x.flow == breaker.Returning && errors.Is(err, breaker.ErrOpen) {
		x.cache().Unshed(x.key)
	} else {
		x.cache().Shed(x.key)
	}
}

// isCallback reports whether this is the token with which the webhook calls
// kube-apiserver. Its workers wait for that review, so it must never wait for them.
func (x *exchange) isCallback() bool {
	callback := x.callback.Reveal()
	return callback != "" && subtle.ConstantTimeCompare([]byte(callback), []byte(x.review.Token.Reveal())) == 1
}

func (x *exchange) lane() breaker.Lane {
	if x.isCallback() {
		return call.Lane(review.Unknown, breaker.Known)
	}
	return call.Lane(x.review.Kind, x.flow)
}

// newCall is the one place where a request becomes a call.
func (x *exchange) newCall(callers *atomic.Int32, hasStale bool) call.Call {
	req := breaker.Request{
		Lane: x.lane(), Callers: callers, Reserved: x.isCallback(), Background: x.refreshes && !x.isCallback(),
		MaxWait: x.config.Limits.MaxQueueWait.Value, Budget: x.config.Deadline.Value, Patient: x.config.Limits.MaxQueueWait.Auto && !hasStale,
	}
	switch {
	case !x.review.Kind.Cacheable():
		// Each path is a service of its own, and a user's failures on one say nothing of another.
		req.Service, req.Budget = x.route.Path, x.timeLeft()
	case hasStale:
		req.MaxWait, req.Budget = req.MaxWait/2, req.Budget/2
	}
	if x.byFamily != nil {
		req.Ranker = x.byFamily
	}
	if req.Background {
		req.Callers = nil // it is worth repeating for the cache alone
	}
	if who := x.review.Source(); who != "" {
		req.Source = breaker.Source(maphash.Comparable(x.Seed, [2]string{req.Service, who}) | 1)
	}
	route := x.route
	route.Spread = x.review.Spread()
	return call.Call{Target: x.target, Review: x.review, Route: route, Body: x.body.Data, LateAfter: x.lateAfter(), Request: req}
}
