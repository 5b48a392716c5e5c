package call

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"math"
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

// tries is the attempts at one call. Only the goroutine of Do changes it.
type tries struct {
	*Caller
	ctx   context.Context
	call  Call
	began time.Time
	// left is how many attempts may still be made.
	left   int
	pauses int
}

// free reports whether we may choose where the call goes, and how often.
func (t *tries) free() bool {
	return t.call.Relay == nil && t.call.Placement != breaker.At && !t.call.Aside
}

// away is the request for one more attempt, at another replica if there is one.
func (t *tries) away(replica string) breaker.Request {
	req := t.call.Request
	req.Repeat = true
	if req.Placement != breaker.At && t.Gate.HasOther(replica) {
		req.Placement, req.Replica = breaker.Elsewhere, replica
	}
	return req
}

func (t *tries) wanted(after time.Duration) bool {
	c := &t.call
	return t.left > 0 && time.Until(c.Deadline) > after+leastTime && t.ctx.Err() == nil && t.Work.Context().Err() == nil &&
		(c.Ticket == nil || c.Background || c.Ticket.Callers.Load() > 0)
}

// awaitRetry reports whether to try again after a failure, once it is time to.
func (t *tries) awaitRetry(res Result, err error) bool {
	failure, ok := errors.AsType[*upstream.Error](err)
	if !ok || !t.wanted(0) {
		return false
	}
	elsewhere := t.call.Placement != breaker.At && t.Gate.HasOther(res.Replica)
	switch {
	case failure.Unsent():
		// The webhook has not seen the review, so this costs it nothing.
		return elsewhere && (t.call.Relay == nil || t.call.Relay.GetBody != nil)
	case t.call.Relay != nil: // kube-apiserver sees the failure itself
		return false
	case !Retried(t.call.Review, failure) && (!elsewhere || !t.call.Repeatable || failure.Reason == reasonRejected):
		return false
	}
	for {
		pause := max(t.pause(), failure.RetryAfter)
		silent := t.call.FailsAfter == 0 && time.Until(t.Gate.GivesUpAt(&t.call.Request, t.began)) < pause+leastTime
		if silent || !t.wanted(pause) || t.Gate.State(&t.call.Request) != breaker.Closed {
			return false
		}
		// With the budget empty, a login that has nothing to fall back on waits for others' answers to refill it.
		granted := t.Gate.TakeRetry()
		if !granted && !t.call.Patient {
			return false
		}
		sleep(t.ctx, pause)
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

// pause is jittered by a hash of the call's deadline, so that calls which failed together
// are not repeated together, and a history on fake time repeats exactly.
func (t *tries) pause() time.Duration {
	base := min(firstPause*time.Duration(math.Pow(3, float64(min(t.pauses, 3)))), lastPause)
	t.pauses++
	spread := fnv.New32a()
	_, _ = spread.Write(binary.AppendVarint(nil, t.call.Deadline.UnixNano()))
	return base*85/100 + base*time.Duration(spread.Sum32()%300)/1000
}

func sleep(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}

// checkDenial asks another replica about a token, if the one that denied it may be
// denying everyone. That call is not hedged, since a hedge could lead back to the first.
func (t *tries) checkDenial(denial Result) (Result, error) {
	trust := denial.slot.Trust()
	if trust == breaker.Trusted {
		return denial, nil
	}
	again := t.wanted(0)
	if again && trust == breaker.Suspect {
		again = t.Gate.TakeRetry()
	}
	if again {
		t.left = 1
		second, err := t.race(t.away(denial.Replica))
		if err == nil && second.Replica != denial.Replica {
			denial.slot.SecondOpinion(second.Said == breaker.Denied)
			return second, nil
		}
	}
	if trust == breaker.Untrusted {
		denial.Answer = review.Answer{}
		return denial, unusable(ReasonLeftOut, errors.New("the token was denied by a replica that is left out, and no other could be asked"))
	}
	return denial, nil
}

// explain owns up to the failure of a review that we chose to risk on a sick replica.
func (t *tries) explain(res Result, err error) error {
	if res.slot == nil || !res.slot.Risked || !t.free() {
		return err
	}
	return unusable(ReasonLeftOut, fmt.Errorf("the review was a trial of a replica that is left out: %w", err))
}

// ReasonLeftOut is a failure at a replica that is left out, which says nothing of the others.
const ReasonLeftOut = "LeftOut"
