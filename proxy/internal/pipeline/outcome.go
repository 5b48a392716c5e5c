package pipeline

import (
	"context"
	"errors"
	"net/http"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/belief"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/upstream"
)

const outcomeHeader = "Breakwater-Outcome"

// The causes of failure that are not the gate's or the upstream's.
var (
	errNoRoute    = errors.New("no webhook is configured for this path")
	errBadMethod  = errors.New("reviews must be sent with POST, and only GET and HEAD are passed through")
	errOnlyPost   = errors.New("reviews must be sent with POST, and nothing else is passed to an upstream that has credentials")
	errSlowBody   = errors.New("the body did not arrive in time")
	errRefreshing = errors.New("the webhook has not answered within cache.staleAfter")
)

// badRequestError is a body that is not a review.
type badRequestError struct{ error }

// classify is the one place where causes become outcomes. 503 is the only status
// that kube-apiserver neither caches nor retries.
func classify(err error) (event.Outcome, int) {
	const unavailable = http.StatusServiceUnavailable
	switch {
	case errors.Is(err, breaker.ErrOpen):
		return event.CircuitOpen, unavailable
	case errors.Is(err, breaker.ErrQueueFull):
		return event.QueueFull, unavailable
	case errors.Is(err, breaker.ErrQueueTimeout):
		return event.QueueTimeout, unavailable
	case errors.Is(err, breaker.ErrRateLimited):
		return event.RateLimited, unavailable
	case errors.Is(err, memory.ErrAtCapacity):
		return event.AtCapacity, unavailable
	case errors.Is(err, call.ErrDeadline), errors.Is(err, errRefreshing):
		return event.Deadline, unavailable
	case errors.Is(err, belief.ErrLate), errors.Is(err, belief.ErrCanaryFailed):
		return event.UnbelievedDenial, unavailable
	case errors.As(err, new(*upstream.Error)):
		return event.UpstreamError, unavailable
	case errors.Is(err, context.Canceled):
		return event.CallerLeft, unavailable
	case errors.As(err, new(badRequestError)):
		return event.BadRequest, http.StatusBadRequest
	case errors.Is(err, errNoRoute):
		return event.NoRoute, http.StatusNotFound
	case errors.Is(err, errBadMethod), errors.Is(err, errOnlyPost):
		return event.BadMethod, http.StatusMethodNotAllowed
	case errors.Is(err, errSlowBody):
		return event.SlowBody, http.StatusRequestTimeout
	case errors.Is(err, memory.ErrTooLarge):
		return event.TooLarge, http.StatusRequestEntityTooLarge
	default:
		return event.InternalError, unavailable
	}
}

// outcomeOf names a healthy answer.
func outcomeOf(answer review.Answer, cached bool) event.Outcome {
	switch {
	case answer.Transient:
		return event.Forwarded
	case cached:
		return [...]event.Outcome{event.Forwarded, event.CachedAllow, event.CachedDenial, event.CachedNoOpinion}[answer.Verdict]
	default:
		return [...]event.Outcome{event.Forwarded, event.Allowed, event.Denied, event.NoOpinion}[answer.Verdict]
	}
}
