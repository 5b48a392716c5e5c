package call

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status/health"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// attempt sends the review once, and frees the slot.
func (t *tries) attempt(slot *breaker.Slot) (res Result) {
	defer background.Contain(t.Log, &res.err)
	defer slot.Done(breaker.Neutral) // only a panic leaves it held
	sent, client := time.Now(), t.Target.Client.At(slot.Address)
	res = Result{Replica: slot.Address, Sent: sent, slot: slot}
	if t.OnSend != nil {
		t.OnSend(slot.Address)
	}
	if t.OnLate != nil {
		defer time.AfterFunc(t.LateAfter, func() { t.OnLate(slot.Address) }).Stop()
	}
	if t.Relay != nil { // it is its caller's to end
		slot.Watch(func() { t.noteLate(sent) }, nil)
		res.err = t.relay(client, &res)
	} else {
		res.err = t.send(client, sent, &res)
	}
	res.Late, res.Said = time.Since(sent) >= t.LateAfter, t.result(res)
	countedLate := slot.Done(res.Said)
	if t.Replay == nil && !errors.Is(res.err, context.Canceled) {
		t.noteEnd(res, countedLate)
	}
	if res.Relayed == nil && (res.err != nil || res.Answer.Verdict != review.Opaque) {
		res.Held.Release()
	}
	return res
}

// send makes a call that belongs to the process, and that only its time-out or the gate ends.
func (t *tries) send(client *upstream.Client, sent time.Time, res *Result) (err error) {
	ctx, end := context.WithTimeout(t.Work.Context(), t.Target.Timeout)
	defer end()
	if t.Replay != nil {
		res.slot.Watch(nil, end)
		res.Answer, err = t.Replay(ctx, res.slot.Repeat)
	} else {
		res.slot.Watch(func() { t.noteLate(sent) }, end)
		err = t.post(ctx, client, res)
	}
	if err != nil && ctx.Err() != nil && t.Work.Context().Err() == nil {
		return client.Explain(context.DeadlineExceeded) // over HTTP/2, net/http would only say "canceled"
	}
	return err
}

// result is what a finished attempt tells the gate.
func (t *tries) result(res Result) breaker.Result {
	failure, failed := errors.AsType[*upstream.Error](res.err)
	switch {
	case failed && failure.Unsent():
		return breaker.Unreachable
	case failed && failure.Status == http.StatusTooManyRequests:
		return breaker.Throttled
	case failed && failure.Reason != reasonRejected:
		return breaker.Failed
	case res.err != nil:
		return breaker.Neutral
	case t.Review.Kind == review.TokenReview && res.Answer.Verdict != review.Allow:
		return breaker.Denied
	default:
		return breaker.Answered
	}
}

func (t *tries) noteLate(sent time.Time) {
	t.Stats.CallLate(t.Review.Kind)
	t.Health.Fail(health.Answers, "Late", fmt.Sprintf("one %s had no answer after %s", t.Review.Kind, time.Since(sent).Round(100*time.Millisecond)))
}

// noteEnd never counts our own limits or our shutdown against the webhook.
func (t *tries) noteEnd(res Result, countedLate bool) {
	failure, failed := errors.AsType[*upstream.Error](res.err)
	t.Stats.CallEnded(t.Review.Kind, time.Since(res.Sent), failure)
	switch {
	case t.Work.Context().Err() != nil:
	case failed:
		t.Health.Failed(failure)
	case res.Late && (t.Aside || countedLate):
		t.Health.Reached(upstream.TLS)
	default:
		t.Health.Reached(upstream.Review)
	}
}

// connectTimeout bounds Connect.
const connectTimeout = 3 * time.Second

// Connect checks the way to the webhook without sending a review. It takes a
// slot, since even that occupies a synchronous worker, and gives way if none is
// spare. The result counts only if current still holds when it is in.
func (c *Caller) Connect(ctx context.Context, target *Target, current func() bool) {
	slot := c.Gate.TryAcquire(breaker.Request{Lane: Lane(review.Unknown, breaker.Doubtful), Hold: connectTimeout, Aside: true})
	if slot == nil {
		return
	}
	defer slot.Done(breaker.Neutral)
	limited, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	stage, certificate, err := target.Client.At(slot.Address).Probe(limited)
	switch {
	case ctx.Err() != nil || !current():
	case err != nil:
		c.Health.Failed(err)
	default:
		if certificate != nil {
			c.Health.SawCertificate(certificate)
		}
		c.Health.Reconnected(stage)
	}
}
