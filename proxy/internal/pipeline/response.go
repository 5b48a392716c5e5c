package pipeline

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/belief"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// largeWriteTimeout bounds how long a caller that does not read may keep a large
// reply in memory.
const largeWriteTimeout = 5 * time.Second

type response struct {
	review.Reply
	outcome event.Outcome
	// cause is the failure that a stale allow stands in for.
	cause event.Outcome
	// err is why there was no verdict from the webhook, if there was none.
	err error
	// answer is the verdict that Reply was made from, if any.
	answer review.Answer
	// entry is the allow that was given stale, or that rule has ended.
	entry cache.Entry
	rule  config.RefuseRule
}

func (res response) write(w http.ResponseWriter) {
	// One array behind the headers saves allocations on every hit.
	values := [...]string{string(res.outcome), res.ContentType, strconv.Itoa(len(res.Body))}
	header := w.Header()
	header[outcomeHeader], header["Content-Type"], header["Content-Length"] = values[0:1:1], values[1:2:2], values[2:3:3]
	if res.ContentType == "" {
		header["Content-Type"] = nil // as the webhook had it, not a guess
	}
	if len(res.Body) > memory.HeadSize {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(largeWriteTimeout))
	}
	w.WriteHeader(res.Status)
	_, _ = w.Write(res.Body) // a caller that has left cannot be told
}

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
