package event

// Outcome is the word for a request's end, in headers, metrics and logs alike.
type Outcome string

// Answers: the webhook's, the cache's, or a refuse rule's.
const (
	Allowed         Outcome = "allowed"
	Denied          Outcome = "denied"
	NoOpinion       Outcome = "no_opinion"
	Forwarded       Outcome = "forwarded"
	CachedAllow     Outcome = "cached_allow"
	CachedDenial    Outcome = "cached_denial"
	CachedNoOpinion Outcome = "cached_no_opinion"
	StaleAllow      Outcome = "stale_allow"
	Refused         Outcome = "refused"
)

// Failures of the webhook.
const (
	Deadline         Outcome = "deadline"
	CircuitOpen      Outcome = "circuit_open"
	UpstreamError    Outcome = "upstream_error"
	UnbelievedDenial Outcome = "unbelieved_denial"
)

// Sheds: our own limits.
const (
	QueueFull    Outcome = "queue_full"
	QueueTimeout Outcome = "queue_timeout"
	RateLimited  Outcome = "rate_limited"
	AtCapacity   Outcome = "at_capacity"
)

// Bad input, and the rest.
const (
	BadRequest    Outcome = "bad_request"
	NoRoute       Outcome = "no_route"
	BadMethod     Outcome = "bad_method"
	SlowBody      Outcome = "slow_body"
	TooLarge      Outcome = "too_large"
	CallerLeft    Outcome = "caller_left"
	InternalError Outcome = "internal_error"
)

// Refreshing is a cause of stale allows and never an outcome: cache.staleAfter had
// passed, and the call went on. Nothing has failed.
const Refreshing Outcome = "refreshing"

// Failures are the outcomes that a stale allow can stand in for.
func Failures() []Outcome {
	return []Outcome{Deadline, CircuitOpen, UpstreamError, UnbelievedDenial, QueueFull, QueueTimeout, RateLimited, AtCapacity}
}

// Failed reports whether the webhook left a review without a verdict.
func (o Outcome) Failed() bool {
	return o == Deadline || o == CircuitOpen || o == UpstreamError || o == UnbelievedDenial
}

// Shed reports whether our own limits left a review without a verdict.
func (o Outcome) Shed() bool {
	return o == QueueFull || o == QueueTimeout || o == RateLimited || o == AtCapacity
}
