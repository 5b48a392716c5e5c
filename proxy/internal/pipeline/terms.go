package pipeline

import (
	"cmp"
	"crypto/subtle"
	"hash/maphash"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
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
	families, key := x.Families, x.family
	switch {
	case x.review.User == anonymous && !x.review.Probe:
		return breaker.Doubtful
	case x.isCallback(), x.review.Kind != review.TokenReview, history.Standing:
		return breaker.Known
	case history.Denied, x.claims.ServiceAccount && (!history.Shed || !families.History(key).Passes):
		return breaker.Doubtful
	case history.Shed && !families.History(key).Unproven:
		return breaker.Returning
	}
	// A stranger's family goes on deciding while the call waits. The first denials of a flood
	// then move the rest of it out of the way of logins, and the first allow of a burst
	// clears a family that a few expired tokens had condemned.
	families.Meet(key, x.review.Token)
	x.byFamily = func() breaker.Flow {
		if families.History(key).Doubtful {
			return breaker.Doubtful
		}
		return breaker.New
	}
	return x.byFamily()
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
		req.Source = breaker.Source(maphash.Comparable(x.seed, [2]string{req.Service, who}) | 1)
	}
	route := x.route
	route.Spread = x.review.Spread()
	return call.Call{Target: x.target, Review: x.review, Route: route, Body: x.body.Data, LateAfter: x.lateAfter(), Patient: patient, Request: req}
}

const (
	// usualTimeout stands in for a caller that names none. It is kube-apiserver's longest.
	usualTimeout = 30 * time.Second
	// A failure is sent a little ahead of the caller's own time-out. A refusal is sent
	// sooner still, since a policy is skipped if it comes too late.
	maxMargin, maxRefusalMargin = 250 * time.Millisecond, 500 * time.Millisecond
)

// guarded reports whether the review's failure can skip a policy, or is simply the
// caller's to judge. Failing it early then only does harm.
func (x *exchange) guarded() bool {
	switch {
	case x.review.Kind == review.TokenReview:
		return false
	case x.review.Kind == review.AccessReview:
		return x.config.Authorization.OnFailure != config.OnFailureDeny
	default:
		return !x.review.Admits() || x.config.Admission.OnFailure != config.OnFailureDeny
	}
}

// callersTime is how long kube-apiserver waits.
func (x *exchange) callersTime() time.Duration { return cmp.Or(max(0, x.timeout), usualTimeout) }

// wait says how long this caller is kept waiting.
func (x *exchange) wait(hasStale bool) call.Wait {
	whole, deadline := x.callersTime(), x.config.Deadline
	most := whole
	switch {
	case !deadline.Auto:
		most = deadline.Value
	case hasStale:
		most = breaker.Silence
	}
	before := func(margin time.Duration) time.Time { return x.arrived.Add(min(most, whole-margin)) }
	if x.guarded() && !hasStale {
		return call.Wait{Since: x.arrived, Until: before(0), RefuseAt: before(min(whole/5, maxRefusalMargin))}
	}
	return call.Wait{Since: x.arrived, Until: before(min(whole/20, maxMargin)), OnSilence: deadline.Auto}
}

// timeLeft is how much longer the caller can be kept waiting, and still be told why.
func (x *exchange) timeLeft() time.Duration {
	wait := x.wait(false)
	return time.Until(cmp.Or(wait.RefuseAt, wait.Until))
}

// failsAfter is how long a call may take before it counts against the webhook, or zero
// if the gate is to learn that. No one caller can shorten it: kube-apiserver passes on
// a user's own time-out, and a few short ones would open the circuit of a healthy webhook.
func (x *exchange) failsAfter() time.Duration {
	if !x.config.Deadline.Auto {
		return x.config.Deadline.Value
	}
	if !x.guarded() {
		return 0
	}
	longest := &x.longestTimeout[x.review.Kind]
	if int64(x.callersTime()) > longest.Load() {
		longest.Store(int64(x.callersTime())) // if a race loses a longer one, its next caller brings it back
	}
	return min(time.Duration(longest.Load()), x.target.Timeout)
}

// lateAfter is how long a call may take for its answer to be timely.
func (x *exchange) lateAfter() time.Duration { return cmp.Or(x.failsAfter(), breaker.Silence) }
