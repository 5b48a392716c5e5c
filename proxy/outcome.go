package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/review"
	"github.com/breakwater/breakwater/proxy/internal/upstream"
)

// Outcome is what became of a request. The same words appear in the
// Breakwater-Outcome header, the metrics and the logs.
type Outcome string

// Answers: the webhook's, the cache's, or a refuse rule's.
const (
	OutcomeAllowed         Outcome = "allowed"
	OutcomeDenied          Outcome = "denied"
	OutcomeNoOpinion       Outcome = "no_opinion"
	OutcomeForwarded       Outcome = "forwarded"
	OutcomeCachedAllow     Outcome = "cached_allow"
	OutcomeCachedDenial    Outcome = "cached_denial"
	OutcomeCachedNoOpinion Outcome = "cached_no_opinion"
	OutcomeStaleAllow      Outcome = "stale_allow"
	OutcomeRefused         Outcome = "refused"
)

// Failures of the webhook.
const (
	OutcomeDeadline         Outcome = "deadline"
	OutcomeCircuitOpen      Outcome = "circuit_open"
	OutcomeUpstreamError    Outcome = "upstream_error"
	OutcomeUnbelievedDenial Outcome = "unbelieved_denial"
)

// Sheds: our own limits.
const (
	OutcomeQueueFull    Outcome = "queue_full"
	OutcomeQueueTimeout Outcome = "queue_timeout"
	OutcomeRateLimited  Outcome = "rate_limited"
	OutcomeAtCapacity   Outcome = "at_capacity"
)

// Bad input, and the rest.
const (
	OutcomeBadRequest    Outcome = "bad_request"
	OutcomeNoRoute       Outcome = "no_route"
	OutcomeBadMethod     Outcome = "bad_method"
	OutcomeSlowBody      Outcome = "slow_body"
	OutcomeTooLarge      Outcome = "too_large"
	OutcomeCallerLeft    Outcome = "caller_left"
	OutcomeInternalError Outcome = "internal_error"
)

const outcomeHeader = "Breakwater-Outcome"

// failures are the outcomes that a stale allow can stand in for.
func failures() []Outcome {
	return []Outcome{
		OutcomeDeadline, OutcomeCircuitOpen, OutcomeUpstreamError, OutcomeUnbelievedDenial,
		OutcomeQueueFull, OutcomeQueueTimeout, OutcomeRateLimited, OutcomeAtCapacity,
	}
}

// The causes of failure that are not the gate's or the upstream's.
var (
	errNoRoute      = errors.New("no webhook is configured for this path")
	errBadMethod    = errors.New("reviews must be sent with POST")
	errSlowBody     = errors.New("the body did not arrive in time")
	errTooLarge     = fmt.Errorf("the body is over the limit of %d MiB (%d MiB for token and access reviews)", maxBody>>20, maxCacheable>>20)
	errAtCapacity   = errors.New("too many requests or bytes are held at once")
	errDeadline     = errors.New("the webhook did not answer within the deadline")
	errLateDenial   = errors.New("the webhook denied the token after the deadline, as it does when it is sick")
	errCanaryFailed = errors.New("the webhook denied the token, but the canary did not pass either")
	errInternal     = errors.New("internal error; see Breakwater's log")
)

// badRequestError is a body that is not a review.
type badRequestError struct{ error }

// classify is the one place where causes become outcomes. Every failure of ours
// or the webhook's is a 503, the only status that kube-apiserver neither
// caches nor retries.
func classify(err error) (Outcome, int) {
	const unavailable = http.StatusServiceUnavailable
	switch {
	case errors.Is(err, breaker.ErrOpen):
		return OutcomeCircuitOpen, unavailable
	case errors.Is(err, breaker.ErrQueueFull):
		return OutcomeQueueFull, unavailable
	case errors.Is(err, breaker.ErrQueueTimeout):
		return OutcomeQueueTimeout, unavailable
	case errors.Is(err, breaker.ErrRateLimited):
		return OutcomeRateLimited, unavailable
	case errors.Is(err, errAtCapacity):
		return OutcomeAtCapacity, unavailable
	case errors.Is(err, errDeadline):
		return OutcomeDeadline, unavailable
	case errors.Is(err, errLateDenial), errors.Is(err, errCanaryFailed):
		return OutcomeUnbelievedDenial, unavailable
	case errors.As(err, new(*upstream.Error)):
		return OutcomeUpstreamError, unavailable
	case errors.Is(err, context.Canceled):
		return OutcomeCallerLeft, unavailable
	case errors.As(err, new(badRequestError)):
		return OutcomeBadRequest, http.StatusBadRequest
	case errors.Is(err, errNoRoute):
		return OutcomeNoRoute, http.StatusNotFound
	case errors.Is(err, errBadMethod):
		return OutcomeBadMethod, http.StatusMethodNotAllowed
	case errors.Is(err, errSlowBody):
		return OutcomeSlowBody, http.StatusRequestTimeout
	case errors.Is(err, errTooLarge):
		return OutcomeTooLarge, http.StatusRequestEntityTooLarge
	default:
		return OutcomeInternalError, unavailable
	}
}

// outcomeOf names a healthy answer.
func outcomeOf(answer review.Answer, cached bool) Outcome {
	switch {
	case answer.Transient:
		return OutcomeForwarded
	case cached:
		return [...]Outcome{OutcomeForwarded, OutcomeCachedAllow, OutcomeCachedDenial, OutcomeCachedNoOpinion}[answer.Verdict]
	default:
		return [...]Outcome{OutcomeForwarded, OutcomeAllowed, OutcomeDenied, OutcomeNoOpinion}[answer.Verdict]
	}
}
