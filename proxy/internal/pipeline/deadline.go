package pipeline

import (
	"cmp"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/review"
)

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
