package proxy

import "github.com/breakwater/breakwater/proxy/internal/telemetry/event"

// Outcome is what became of a request. The same words appear in the
// Breakwater-Outcome header, the metrics and the logs.
type Outcome string

// Answers: the webhook's, the cache's, or a refuse rule's.
const (
	OutcomeAllowed         = Outcome(event.Allowed)
	OutcomeDenied          = Outcome(event.Denied)
	OutcomeNoOpinion       = Outcome(event.NoOpinion)
	OutcomeForwarded       = Outcome(event.Forwarded)
	OutcomeCachedAllow     = Outcome(event.CachedAllow)
	OutcomeCachedDenial    = Outcome(event.CachedDenial)
	OutcomeCachedNoOpinion = Outcome(event.CachedNoOpinion)
	OutcomeStaleAllow      = Outcome(event.StaleAllow)
	OutcomeRefused         = Outcome(event.Refused)
)

// Failures of the webhook.
const (
	OutcomeDeadline         = Outcome(event.Deadline)
	OutcomeCircuitOpen      = Outcome(event.CircuitOpen)
	OutcomeUpstreamError    = Outcome(event.UpstreamError)
	OutcomeUnbelievedDenial = Outcome(event.UnbelievedDenial)
)

// Sheds: our own limits.
const (
	OutcomeQueueFull    = Outcome(event.QueueFull)
	OutcomeQueueTimeout = Outcome(event.QueueTimeout)
	OutcomeRateLimited  = Outcome(event.RateLimited)
	OutcomeAtCapacity   = Outcome(event.AtCapacity)
)

// Bad input, and the rest.
const (
	OutcomeBadRequest    = Outcome(event.BadRequest)
	OutcomeNoRoute       = Outcome(event.NoRoute)
	OutcomeBadMethod     = Outcome(event.BadMethod)
	OutcomeSlowBody      = Outcome(event.SlowBody)
	OutcomeTooLarge      = Outcome(event.TooLarge)
	OutcomeCallerLeft    = Outcome(event.CallerLeft)
	OutcomeInternalError = Outcome(event.InternalError)
)
