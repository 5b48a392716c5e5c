package call

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"math"
	"net/http"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// Our 503 stops kube-apiserver's retries, so we owe them. The pauses start at
// firstPause and triple, which fits five attempts into the default deadline.
const (
	firstPause = 50 * time.Millisecond
	// leastTime is how much of the budget must be left for an attempt to be worth it.
	leastTime = 50 * time.Millisecond
)

// tries is the attempts at one call. Only the goroutine of Do changes it.
type tries struct {
	*Caller
	ctx  context.Context
	call Call
	// ends is when the budget does, and left how many attempts may still be made.
	ends   time.Time
	left   int
	pauses int
}

// free reports whether we may choose where the call goes, and how often.
func (t *tries) free() bool { return t.call.Relay == nil && !t.call.Unjudged }

// again is the request for one more attempt, away from a replica.
func (t *tries) again(placement breaker.Placement, replica string) breaker.Request {
	req := t.call.Request
	req.Repeat, req.Budget = true, time.Until(t.ends)
	if req.Placement != breaker.At {
		req.Placement, req.Replica = placement, replica
	}
	return req
}

func (t *tries) wanted(after time.Duration) bool {
	return t.left > 0 && time.Until(t.ends) > after+leastTime && t.ctx.Err() == nil &&
		(t.call.Callers == nil || t.call.Callers.Load() > 0)
}

// awaitRetry reports whether to try again after a failure, once it is time to.
func (t *tries) awaitRetry(res Result, err error) (breaker.Request, bool) {
	failure, ok := errors.AsType[*upstream.Error](err)
	if !ok || !t.wanted(0) {
		return breaker.Request{}, false
	}
	elsewhere := t.Gate.Replicas() > 1 && t.call.Placement != breaker.At
	switch {
	case failure.Unsent():
		// The webhook has not seen the review, so this costs it nothing.
		return t.again(breaker.RatherElsewhere, res.Replica), elsewhere && (t.call.Relay == nil || t.call.Relay.GetBody != nil)
	case t.call.Relay != nil: // kube-apiserver sees the failure itself
		return breaker.Request{}, false
	case !Retried(t.call.Review, failure) && (!elsewhere || !t.call.Repeatable || failure.Reason == reasonRejected):
		return breaker.Request{}, false
	}
	// With the budget empty, the pauses give other calls' answers time to refill it.
	for t.Gate.MayRetry(t.call.Source) {
		pause := max(t.pause(), failure.RetryAfter)
		if !t.wanted(pause) || !sleep(t.ctx, pause) {
			break
		}
		if t.wanted(0) && t.Gate.TakeRetry(t.call.Source) {
			return t.again(breaker.RatherElsewhere, res.Replica), true
		}
	}
	return breaker.Request{}, false
}

// Retried reports whether kube-apiserver would make a call again after this failure.
func Retried(r review.Review, failure *upstream.Error) bool {
	switch failure.Status {
	case 0:
		return r.Repeatable() && failure.Lost()
	case http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusBadGateway, http.StatusGatewayTimeout:
		return r.Repeatable() || failure.AsksForRetry
	default:
		return failure.AsksForRetry
	}
}

// pause is jittered by a hash of when the call began, so that calls which failed together
// are not repeated together, and a history on fake time repeats exactly.
func (t *tries) pause() time.Duration {
	base := firstPause * time.Duration(math.Pow(3, float64(min(t.pauses, 3))))
	t.pauses++
	spread := fnv.New32a()
	_, _ = spread.Write(binary.AppendVarint(nil, t.ends.UnixNano()))
	return base*8/10 + base*time.Duration(spread.Sum32()%400)/1000
}

func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// checkDenial asks another replica about a token, if the one that denied it may be
// denying everyone.
func (t *tries) checkDenial(denial Result) (Result, error) {
	trust := denial.slot.Trust()
	if trust == breaker.Trusted {
		return denial, nil
	}
	if t.wanted(0) && (trust == breaker.Untrusted || t.Gate.TakeRetry(t.call.Source)) {
		if second, err := t.race(t.again(breaker.Elsewhere, denial.Replica)); err == nil {
			if second.Replica != denial.Replica {
				denial.slot.SecondOpinion(second.Answer.Verdict == review.Deny)
			}
			return second, nil
		}
	}
	if trust == breaker.Untrusted {
		denial.Answer = review.Answer{}
		return denial, unusable("LeftOut", errors.New("the token was denied by a replica that is left out, and no other could be asked"))
	}
	return denial, nil
}
