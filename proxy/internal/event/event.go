// Package event describes what became of a request. The request path ends each
// one with a single event, and whatever counts or records requests starts there.
package event

import (
	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/review"
)

// Request is one request that has been answered.
type Request struct {
	// Review holds only a Kind if the body was not parsed, as on most cache hits.
	Review  review.Review
	Claims  review.Claims
	Path    string
	Flow    breaker.Flow
	Outcome Outcome
	// Cause is the failure that a stale allow stood in for.
	Cause Outcome
	// Answer is the verdict that the caller got, if it got one.
	Answer review.Answer
}
