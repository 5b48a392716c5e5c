package call

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// Our 503 stops kube-apiserver's retries, so we owe them. The pauses start at
// firstPause and triple up to lastPause, which spreads five attempts over breaker.Silence.
const (
	firstPause = 90 * time.Millisecond
	lastPause  = 1300 * time.Millisecond
	// leastTime is how much time must be left for an attempt to be worth it.
	leastTime = 50 * time.Millisecond
)

// away is the request for one more attempt, at another replica if there is one.
func (t *tries) away(replica string) breaker.Request {
	req := t.Request
	req.Repeat = true
	if req.Replica == "" && t.Gate.HasOther(replica) {
		req.Avoid = replica
	}
	return req
}

func (t *tries) wanted(after time.Duration) bool {
	return t.left > 0 && time.Until(t.Deadline) > after+leastTime && t.ctx.Err() == nil && t.Work.Context().Err() == nil &&
		(t.Ticket == nil || t.Background || t.Ticket.Callers.Load() > 0)
}

// awaitRetry reports whether to try again after a failure, once it is time to.
func (t *tries) awaitRetry(res Result) bool {
	failure, ok := errors.AsType[*upstream.Error](res.err)
	if !ok || !t.wanted(0) {
		return false
	}
	elsewhere := t.Replica == "" && t.Gate.HasOther(res.Replica)
	switch {
	case failure.Unsent():
		// The webhook has not seen the review, so this costs it nothing.
		return elsewhere && (t.Relay == nil || t.Relay.GetBody != nil)
	case t.Relay != nil: // kube-apiserver sees the failure itself
		return false
	case !Retried(t.Review, failure) && (!elsewhere || !t.Repeatable || failure.Reason == reasonRejected):
		return false
	}
	for {
		pause := max(t.nextPause(), failure.RetryAfter)
		silent := t.FailsAfter == 0 && time.Until(t.Gate.GivesUpAt(&t.Request, t.began)) < pause+leastTime
		if silent || !t.wanted(pause) || t.Gate.State(&t.Request) != breaker.Closed {
			return false
		}
		// With the budget empty, a login that has nothing to fall back on waits for others' answers to refill it.
		granted := t.Gate.TakeRetry()
		if !granted && !t.Patient {
			return false
		}
		Sleep(t.ctx, pause)
		if granted {
			return t.wanted(0)
		}
	}
}

// Retried reports whether kube-apiserver would make a call again after this failure.
func Retried(r review.Review, failure *upstream.Error) bool {
	switch status := failure.Status; {
	case status == 0:
		return r.Repeatable() && failure.Lost()
	case status == http.StatusTooManyRequests, status/100 == 5 && status != http.StatusServiceUnavailable:
		return r.Repeatable() || failure.AsksForRetry
	default:
		return failure.AsksForRetry
	}
}

// nextPause is jittered by the call's deadline, modulo a prime, so that calls which failed
// together are not repeated together, and a history on fake time repeats exactly.
func (t *tries) nextPause() time.Duration {
	t.pause = min(max(3*t.pause, firstPause), lastPause)
	return t.pause * time.Duration(850+t.Deadline.UnixNano()%293) / 1000
}

// Sleep returns early if ctx ends.
func Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// checkDenial asks another replica about a token, if the one that denied it may be
// denying everyone. That call is not hedged, since a hedge could lead back to the first.
func (t *tries) checkDenial(denial Result) Result {
	trust := denial.slot.Trust()
	if trust == breaker.Trusted {
		return denial
	}
	again := t.wanted(0)
	if again && trust == breaker.Suspect {
		again = t.Gate.TakeRetry()
	}
	if again {
		t.left = 1
		second := t.race(t.away(denial.Replica))
		if second.err == nil && second.Replica != denial.Replica {
			denial.slot.SecondOpinion(second.Said == breaker.Denied)
			return second
		}
	}
	if trust == breaker.Untrusted {
		denial.Answer = review.Answer{}
		denial.err = unusable(ReasonLeftOut, errors.New("the token was denied by a replica that is left out, and no other could be asked"))
	}
	return denial
}
