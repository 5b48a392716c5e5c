package pipeline

import (
	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/review"
)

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
