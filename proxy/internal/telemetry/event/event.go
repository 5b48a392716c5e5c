// Package event describes what became of a request. The request path ends each
// one with a single event, and whatever counts or records requests starts there.
package event

import (
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/review"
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
	// Failure says how a call failed, in words that hold no token.
	Failure string
	// Answer is the verdict that the caller got, if it got one.
	Answer review.Answer
	// User is who asked, in an access or admission review. For a token that got a
	// stale allow or was refused it is the bearer, if known, less any echo of the token.
	User string
	// Age is how long ago the webhook gave a stale allow, and Origin how it came here.
	Age    time.Duration
	Origin cache.Origin
	// Rule is the refuse rule that matched.
	Rule config.RefuseRule
}

// Ended is the outcome, except that a review which observe mode passed on has the
// one that its reply would have had.
func (e *Request) Ended() Outcome {
	switch {
	case e.Outcome != Forwarded:
		return e.Outcome
	case e.Answer.Verdict == review.Allow:
		return Allowed
	case e.Answer.Verdict == review.Deny:
		return Denied
	case e.Answer.Verdict == review.Opaque && e.Review.Kind.Cacheable():
		return UpstreamError
	default:
		return Forwarded
	}
}

// Revocation is a standing allow that a denial has ended. It can come after the
// caller has left.
type Revocation struct {
	Kind review.Kind
	// User is whom the allow was for, less any echo of the token.
	User string
	// Age and Origin are the allow's.
	Age    time.Duration
	Origin cache.Origin
	// ByPeer means that a peer heard the denial.
	ByPeer bool
}

// Purge is a purge that has been carried out.
type Purge struct {
	// One of these is the subject. A peer's purge may have none, since peers
	// exchange only keyed hashes.
	User  string
	Token review.Token
	All   bool
	// Peer names the instance that passed the purge on. It is empty for a local one.
	Peer            string
	Allows, Denials int
}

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

// Cached reports whether the answer was a fresh one from the cache.
func (o Outcome) Cached() bool { return o == CachedAllow || o == CachedDenial || o == CachedNoOpinion }

// Failed reports whether the webhook left a review without a verdict.
func (o Outcome) Failed() bool {
	return o == Deadline || o == CircuitOpen || o == UpstreamError || o == UnbelievedDenial
}

// Shed reports whether our own limits left a review without a verdict.
func (o Outcome) Shed() bool {
	return o == QueueFull || o == QueueTimeout || o == RateLimited || o == AtCapacity
}
