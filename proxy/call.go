package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/review"
	"github.com/breakwater/breakwater/proxy/internal/upstream"
)

// call is one review on its way to the webhook. It belongs to the process: it
// keeps its slot until the webhook answers or upstream.timeout passes, whoever
// still waits for it.
type call struct {
	*policy
	review    review.Review
	route     upstream.Route
	body      payload
	lateAfter time.Duration
	// canary marks the one review that we send unasked. It bears on no circuit.
	canary bool
	// shielded marks a known token, whose denial a canary would judge.
	shielded bool

	callers atomic.Int32
	// overdue is set once lateAfter has passed since sent.
	overdue atomic.Bool
	sent    time.Time
}

// prepare fills in a call for this exchange, and hands the body over to it.
func (x *exchange) prepare(c *call) {
	c.policy, c.review, c.route, c.body, c.lateAfter = x.policy, x.review, x.route, x.body.handOver(), x.lateAfter()
	c.shielded = x.review.Kind == review.TokenReview && x.flow == breaker.Known
	c.callers.Store(1)
}

// acquire waits for a slot.
func (c *call) acquire(ctx context.Context, lane breaker.Lane, maxWait, budget time.Duration) (*breaker.Slot, error) {
	queued := time.Now()
	slot, err := c.hook.gate.Acquire(ctx, breaker.Request{
		Lane: lane, MaxWait: maxWait, Budget: budget, Hold: c.Upstream.Timeout, Callers: &c.callers,
	})
	if err == nil {
		c.hook.tally.queueWait(lane.Flow, time.Since(queued))
	}
	return slot, err
}

// send makes the call and frees the slot. The payload is an opaque answer's
// body, which the caller must release.
func (c *call) send(slot *breaker.Slot) (answer review.Answer, held payload, err error) {
	h := c.hook
	defer slot.Done(breaker.Neutral) // only a panic leaves it held
	c.sent = time.Now()
	timer := time.AfterFunc(c.lateAfter, func() {
		c.overdue.Store(true)
		if !c.canary {
			slot.Late()
		}
		if c.shielded && h.canary.hasPassed(c.policy) {
			h.askCanary() // by the time of the denial, an outage may be over
		}
		h.noteLate(c.review.Kind, c.lateAfter)
	})
	answer, held, err = c.post()
	if !timer.Stop() {
		c.overdue.Store(true)
	}
	slot.Done(c.result(answer, err))
	h.noteCall(c.review.Kind, time.Since(c.sent), c.overdue.Load(), err)
	if err != nil || answer.Verdict != review.Opaque {
		held.release()
	}
	return answer, held, err
}

func (c *call) post() (review.Answer, payload, error) {
	ctx, cancel := context.WithTimeout(c.hook.proxy.ctx, c.Upstream.Timeout)
	defer cancel()
	limit := maxBody
	if c.review.Kind.Cacheable() {
		limit = maxCacheable
	}
	resp, err := c.client.Post(ctx, c.route, c.body.data, c.review.Kind.Cacheable())
	if err != nil {
		return review.Answer{}, payload{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	c.hook.noteCertificate(resp)

	// The limit counts bytes after decompression.
	held, err := c.hook.door.replies.read(resp.Body, resp.ContentLength, limit)
	switch {
	case errors.Is(err, errTooLarge):
		return review.Answer{}, held, unusable("ReplyTooLarge", fmt.Errorf("the webhook's reply is over %d MiB", limit>>20))
	case errors.Is(err, errAtCapacity):
		return review.Answer{}, held, err
	case err != nil:
		return review.Answer{}, held, c.client.Explain(err)
	}
	answer, err := c.interpret(c.review, resp, held.data)
	return answer, held, err
}

// interpret finds the verdict in a reply.
func (pol *policy) interpret(r review.Review, resp *http.Response, body []byte) (review.Answer, error) {
	answer, err := r.Read(review.Reply{Status: resp.StatusCode, ContentType: resp.Header.Get("Content-Type"), Body: body}, pol.Upstream.DenyStatuses)
	var status review.StatusError
	switch {
	case err == nil:
		return answer, nil
	case !errors.As(err, &status):
		return answer, unusable("UnreadableReply", err)
	case r.Kind != review.TokenReview && status/100 == 4 && status != http.StatusTooManyRequests:
		return answer, unusable(reasonRejected, err)
	default:
		return answer, unusable("ErrorStatus", err)
	}
}

// reasonRejected is a 4xx to a review whose content a user chooses. It must not
// count toward opening a circuit, or a few odd objects would switch a policy off.
const reasonRejected = "ReviewRejected"

func unusable(reason string, err error) error {
	return &upstream.Error{Stage: upstream.Review, Reason: reason, Message: err.Error()}
}

// result is what a finished call tells its circuit.
func (c *call) result(answer review.Answer, err error) breaker.Result {
	var failed *upstream.Error
	switch {
	case c.canary:
		return breaker.Neutral
	case errors.As(err, &failed) && failed.Reason != reasonRejected:
		return breaker.Failed
	case err != nil:
		return breaker.Neutral
	case answer.Verdict == review.Allow:
		return breaker.Allowed
	default:
		return breaker.Answered
	}
}
