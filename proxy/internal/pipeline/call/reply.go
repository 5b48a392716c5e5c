package call

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// reasonRejected is a 4xx to a review whose content a user chooses. It must not
// count toward opening a circuit, or a few odd objects would switch a policy off.
const reasonRejected = "ReviewRejected"

// ReasonTooLarge is a reply that our own limit turned away.
const ReasonTooLarge = "ReplyTooLarge"

// Cost is the memory that a call takes: a connection's buffers and goroutines, and a small reply.
const Cost = 48 << 10

// post sends the review and reads its reply.
func (c *Caller) post(ctx context.Context, client *upstream.Client, call *Call, res *Result) error {
	limit := call.Target.MaxBodySize
	switch call.Review.Kind {
	case review.TokenReview:
		limit = memory.MaxCacheable
	case review.AccessReview: // it may echo the review, with each byte escaped to six
		limit = min(limit, memory.MaxCacheable+6*len(call.Body))
	default:
	}
	room := c.Budgets.Calls.Claim()
	defer room.Release()
	err := room.Grow(Cost)
	if err != nil {
		return err
	}
	resp, err := client.Post(ctx, call.Route, call.Body, call.Review.Kind.Cacheable())
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	c.noteCertificate(resp)

	// The limit counts bytes after decompression.
	res.Held.Claim = c.Budgets.Replies.Claim()
	err = res.Held.Fill(resp.Body, resp.ContentLength, limit)
	switch {
	case errors.Is(err, memory.ErrTooLarge):
		return unusable(ReasonTooLarge, fmt.Errorf("the webhook's reply is over %d MiB", limit>>20))
	case errors.Is(err, memory.ErrAtCapacity):
		return err
	case err != nil:
		return client.Explain(err)
	}
	res.Answer, err = call.interpret(resp, res.Held.Data)
	return err
}

// relay sends the caller's own request, and reads the verdict from a copy of the
// reply. One that is too large to copy is passed on unread.
func (c *Caller) relay(client *upstream.Client, call *Call, res *Result) error {
	explain := func(err error) error {
		if errors.Is(call.Relay.Context().Err(), context.Canceled) {
			return context.Canceled
		}
		return client.Explain(err)
	}
	resp, err := client.Relay(call.Relay, call.Route, call.Review.Kind.Cacheable() && !call.Unread)
	if err != nil {
		return explain(err)
	}
	c.noteCertificate(resp)
	if call.Review.Kind == review.Unknown { // the webhook may well refuse what is no review
		res.Relayed = resp
		return nil
	}
	if !call.Review.Kind.Cacheable() || call.Unread {
		res.Relayed = resp
		_, err = (&Call{Target: call.Target, Review: review.Review{Kind: review.Other}}).interpret(resp, nil)
		return err
	}
	res.Held.Claim = c.Budgets.Replies.Claim()
	err = res.Held.Fill(resp.Body, resp.ContentLength, memory.MaxCacheable)
	if err != nil && !errors.Is(err, memory.ErrTooLarge) && !errors.Is(err, memory.ErrAtCapacity) {
		_ = resp.Body.Close()
		return explain(err)
	}
	resp.Body, res.Relayed = res.Held.Rejoin(resp.Body), resp
	if err != nil {
		return nil
	}
	res.Answer, err = call.interpret(resp, decoded(resp, res.Held.Data))
	return err
}

// interpret finds the verdict in a reply.
func (call *Call) interpret(resp *http.Response, body []byte) (review.Answer, error) {
	reply := review.Reply{Status: resp.StatusCode, ContentType: resp.Header.Get("Content-Type"), Body: body}
	answer, err := call.Review.Read(reply, call.Target.DenyStatuses)
	var status review.StatusError
	switch {
	case err == nil:
		return answer, nil
	case !errors.As(err, &status):
		return answer, unusable("UnreadableReply", err)
	case call.Review.Kind != review.TokenReview && status/100 == 4 && status != http.StatusTooManyRequests:
		return answer, unusable(reasonRejected, err)
	default:
		failure := unusable("ErrorStatus", err)
		failure.Status = resp.StatusCode
		// client-go's rule: whole seconds, on a 429 or a 5xx.
		if seconds, err := strconv.Atoi(resp.Header.Get("Retry-After")); err == nil && (status == http.StatusTooManyRequests || status/100 == 5) {
			failure.AsksForRetry, failure.RetryAfter = true, time.Duration(min(max(seconds, 0), 3600))*time.Second
		}
		return answer, failure
	}
}

func unusable(reason string, err error) *upstream.Error {
	return &upstream.Error{Stage: upstream.Review, Reason: reason, Message: err.Error()}
}

// decoded undoes the gzip that the caller asked the webhook for.
func decoded(resp *http.Response, body []byte) []byte {
	if resp.Header.Get("Content-Encoding") != "gzip" {
		return body
	}
	r, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil
	}
	body, err = io.ReadAll(io.LimitReader(r, memory.MaxCacheable+1))
	if err != nil || len(body) > memory.MaxCacheable {
		return nil
	}
	return body
}
