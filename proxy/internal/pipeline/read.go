package pipeline

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/family"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
)

const (
	// requestCost is what a waiting request takes besides its body: the stacks of its
	// goroutine and its call's, net/http's buffers and its headers.
	requestCost = 16 << 10
	// smallBody covers nearly every object. Such a body never waits for room.
	smallBody = 128 << 10

	// readTimeout is a caller's time to send the rest of a body, once we are ready for it.
	readTimeout = 10 * time.Second
	// hurriedRead is its time when no more requests may be held.
	hurriedRead = 250 * time.Millisecond
)

func (x *exchange) allowReading(d time.Duration) {
	_ = http.NewResponseController(x.w).SetReadDeadline(time.Now().Add(d)) // only a test's writer has none
}

// enter takes a place on the budget, if there is one, and sets counted.
func (x *exchange) enter() {
	head := int64(memory.HeadSize)
	if x.r.ContentLength >= 0 {
		head = min(head, x.r.ContentLength)
	}
	x.place = x.Budgets.Requests.Claim()
	err := x.place.Grow(requestCost + head)
	x.counted = err == nil
	if x.counted {
		x.HeldRequests.Add(1)
	}
}

// mayWait keeps the last of the room for known users, and half of it from junk.
func (x *exchange) mayWait() bool {
	switch {
	case !x.counted:
		return false
	case x.flow == breaker.Doubtful:
		return !x.Budgets.Requests.Over(1)
	default:
		return x.flow == breaker.Known || !x.Budgets.Crowded()
	}
}

// readHead reads all of most reviews, and enough of the others to name their kind.
// It does so even with no place, if the bytes come at once: a crowd must not keep
// a user from the cache, and a refusal must fit its review.
func (x *exchange) readHead() (err error) {
	defer background.Contain(x.Log, &err)
	if !x.counted {
		x.allowReading(hurriedRead)
	}
	err = x.fill(memory.HeadSize)
	if !x.whole || review.IsAuditBatch(x.body.Data) {
		x.review = review.Sniff(bytes.NewReader(x.body.Data))
	}
	switch {
	case x.whole:
		return nil
	case !x.counted:
		return memory.ErrAtCapacity
	case x.unread:
		return nil
	default:
		return x.explainRead(err)
	}
}

// readRest reads what follows the head, and may wait so long for room.
func (x *exchange) readRest(patience time.Duration) error {
	if x.whole {
		return nil
	}
	size, limit := x.r.ContentLength, x.target.MaxBodySize
	if x.review.Kind == review.TokenReview {
		limit = memory.MaxCacheable
	}
	if size > int64(limit) {
		return x.explainRead(memory.ErrTooLarge)
	}
	x.body.Claim = x.Budgets.Bodies.Claim()
	if size >= 0 && size <= smallBody {
		x.body.Claim = x.Budgets.Requests.Claim()
	} else {
		err := x.makeRoom(max(size, smallBody), patience)
		if err != nil {
			return err
		}
	}
	return x.explainRead(x.fill(limit))
}

func (x *exchange) fill(limit int) error {
	err := x.body.Fill(x.r.Body, x.r.ContentLength, limit)
	x.asked.Body = x.body.Data
	x.whole, x.unread = err == nil, errors.Is(err, memory.ErrTooLarge) || errors.Is(err, memory.ErrAtCapacity)
	return err
}

func (x *exchange) makeRoom(size int64, patience time.Duration) error {
	err := x.body.Grow(size)
	if err == nil || patience <= 0 {
		return err
	}
	window := x.Budgets.Waiting.Claim()
	defer window.Release()
	err = window.Grow(memory.Window)
	if err != nil {
		return err
	}
	x.allowReading(patience + readTimeout)
	ctx, cancel := context.WithTimeout(x.r.Context(), patience)
	defer cancel()
	err = x.body.Await(ctx, size)
	x.allowReading(readTimeout)
	return err
}

func (x *exchange) explainRead(err error) error {
	switch {
	case err == nil, errors.Is(err, memory.ErrAtCapacity):
		return err
	case errors.Is(err, memory.ErrTooLarge):
		return fmt.Errorf("%w of %d MiB (%d MiB for token reviews)", err, x.target.MaxBodySize>>20, memory.MaxCacheable>>20)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errSlowBody
	case x.r.Context().Err() != nil:
		return context.Canceled
	default:
		return badRequestError{errors.New("the body was cut short or wrongly framed")}
	}
}

func (x *exchange) parse() error {
	parsed, err := review.Parse(x.body.Data)
	if err != nil {
		x.review = review.Sniff(bytes.NewReader(x.body.Data))
		return badRequestError{err}
	}
	x.review, x.parsed = parsed, true
	if parsed.Kind == review.TokenReview && !x.cacheable() { // its kind was not in its head
		return x.explainRead(memory.ErrTooLarge)
	}
	if parsed.Kind != review.TokenReview {
		x.flow = x.rank(cache.History{})
		return nil
	}
	x.claims = parsed.Token.Claims()
	x.family = x.Families.Key(family.Of(parsed.Token, x.claims))
	return nil
}

// cacheable reports whether a parsed review's verdict may be shared and kept.
func (x *exchange) cacheable() bool {
	return x.review.Kind.Cacheable() && len(x.body.Data) <= memory.MaxCacheable
}
