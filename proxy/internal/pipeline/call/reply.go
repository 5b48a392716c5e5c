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

// The reasons for failures that say nothing against the webhook.
const (
	// reasonRejected is a 4xx to a review whose content a user chooses. It must not
	// count toward opening a circuit, or a few odd objects would switch a policy off.
	reasonRejected = "ReviewRejected"
	// ReasonTooLarge is a reply that our own limit turned away.
	ReasonTooLarge = "ReplyTooLarge"
	// ReasonLeftOut is a failure at a replica that is left out, while others may be well.
	ReasonLeftOut = "LeftOut"
)

// Cost is the memory that a call takes: a connection's buffers and goroutines, and a small reply.
const Cost = 48 << 10

// post sends the review and reads its reply.
func (t *tries) post(ctx context.Context, client *upstream.Client, res *Result) error {
	limit := t.Target.MaxBodySize
	switch t.Review.Kind {
	case review.TokenReview:
		limit = memory.MaxCacheable
	case review.AccessReview: // it may echo the review, with each byte escaped to six
		limit = min(limit, memory.MaxCacheable+6*len(t.Body))
	default:
	}
	room := t.Budgets.Calls.Claim()
	defer room.Release()
	err := room.Grow(Cost)
	if err != nil {
		return err
	}
	resp, err := client.Post(ctx, t.Route, t.Body, t.Review.Kind.Cacheable())
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	t.noteCertificate(resp)

	// The limit counts bytes after decompression.
	res.Held.Claim = t.Budgets.Replies.Claim()
	err = res.Held.Fill(resp.Body, resp.ContentLength, limit)
	switch {
	case errors.Is(err, memory.ErrTooLarge):
		return unusable(ReasonTooLarge, fmt.Errorf("the webhook's reply is over %d MiB", limit>>20))
	case errors.Is(err, memory.ErrAtCapacity):
		return err
	case err != nil:
		return client.Explain(err)
	}
	res.Answer, err = t.interpret(t.Review, resp, res.Held.Data)
	return err
}

// relay sends the caller's own request, and reads the verdict from a copy of the
// reply. One that is too large to copy is passed on unread.
func (t *tries) relay(client *upstream.Client, res *Result) error {
	explain := func(err error) error {
		if errors.Is(t.Relay.Context().Err(), context.Canceled) {
			return context.Canceled
		}
		return client.Explain(err)
	}
	readable := t.Review.Kind.Cacheable() && !t.Unread
	resp, err := client.Relay(t.Relay, t.Route, readable)
	if err != nil {
		return explain(err)
	}
	t.noteCertificate(resp)
	if !readable {
		res.Relayed = resp
		if t.Review.Kind != review.Unknown { // the webhook may well refuse what is no review
			_, err = t.interpret(review.Review{Kind: review.Other}, resp, nil)
		}
		return err
	}
	res.Held.Claim = t.Budgets.Replies.Claim()
	err = res.Held.Fill(resp.Body, resp.ContentLength, memory.MaxCacheable)
	if err != nil && !errors.Is(err, memory.ErrTooLarge) && !errors.Is(err, memory.ErrAtCapacity) {
		_ = resp.Body.Close()
		return explain(err)
	}
	resp.Body, res.Relayed = res.Held.Rejoin(resp.Body), resp
	if err != nil {
		return nil
	}
	res.Answer, err = t.interpret(t.Review, resp, decoded(resp, res.Held.Data))
	return err
}

func (t *tries) noteCertificate(resp *http.Response) {
	if resp.TLS != nil && len(resp.TLS.PeerCertificates) > 0 {
		t.Health.SawCertificate(resp.TLS.PeerCertificates[0])
	}
}

// interpret finds the verdict in a reply.
func (t *tries) interpret(asked review.Review, resp *http.Response, body []byte) (review.Answer, error) {
	reply := review.Reply{Status: resp.StatusCode, ContentType: resp.Header.Get("Content-Type"), Body: body}
	answer, err := asked.Read(reply, t.Target.DenyStatuses)
	var status review.StatusError
	switch {
	case err == nil:
		return answer, nil
	case !errors.As(err, &status):
		return answer, unusable("UnreadableReply", err)
	case asked.Kind != review.TokenReview && status/100 == 4 && status != http.StatusTooManyRequests:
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
