package stats

import (
	"slices"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/callers"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/health"
)

// Snapshot is all that is known of one webhook at one moment. Metrics and the
// status page are both made from it.
type Snapshot struct {
	*Counts
	// Recent is what has happened since Then, about a minute ago.
	Then    *Counts
	Recent  *Span
	Calm    Calm
	Callers callers.Evidence
	// Flooded means that most new tokens have lately hung, or been denied late.
	Flooded bool

	Settings config.Webhook
	// Forecast counts from ForecastSince, the last change of settings.
	Forecast      status.Observed
	ForecastSince time.Time

	// HasCredentials means that Breakwater proves itself to the webhook.
	HasCredentials bool
	// CanaryProven means that the canary has passed at some time.
	CanaryProven bool

	HeldRequests, HeldBytes int64
	Tokens, Access          cache.Stats
	StaleRunsOut            time.Time
	Conditions              []health.Condition
	Certificates            []health.Certificate
}

// CircuitOpen reports whether any circuit is not closed.
func (c *Counts) CircuitOpen() bool {
	return slices.ContainsFunc(c.Gate.Lanes, func(l breaker.LaneSnapshot) bool { return l.State != breaker.Closed })
}

// Ever is what has happened since the start.
func (c *Counts) Ever() *Span { return c.Since(new(Counts)) }

// lanes are those worth listing: the token flows, and any other that has been used.
func (c *Counts) lanes() []breaker.LaneSnapshot {
	ever := c.Ever()
	return slices.DeleteFunc(slices.Clone(c.Gate.Lanes), func(l breaker.LaneSnapshot) bool {
		kind := review.Kind(l.Class)
		return kind == review.Unknown || kind != review.TokenReview && len(ever.Of(kind, l.Flow))+l.InUse+l.Queued == 0
	})
}

// Observing reports whether the webhook is in observe mode.
func (s *Snapshot) Observing() bool { return s.Settings.Mode == config.ModeObserve }

// Condition is zero if the webhook has no such condition.
func (s *Snapshot) Condition(name health.Type) health.Condition {
	for _, c := range s.Conditions {
		if c.Type == name {
			return c
		}
	}
	return health.Condition{}
}

// Replicas returns none unless the config lists some.
func (s *Snapshot) Replicas() []breaker.ReplicaSnapshot {
	return slices.DeleteFunc(slices.Clone(s.Gate.Replicas), func(r breaker.ReplicaSnapshot) bool { return r.Address == "" })
}

// OurSetup marks the conditions that can fail for weeks, and so say nothing of an incident.
func OurSetup(c health.Condition) bool {
	return c.Type == health.CertificatesValid || c.Type == health.CanaryPasses && c.Reason == "NeverPassed"
}

// down reports whether the webhook has been failing for a while, with no pass between.
func (s *Snapshot) down() bool {
	return slices.ContainsFunc(s.Conditions, func(c health.Condition) bool { return c.Status == health.False && !OurSetup(c) })
}

// Denying reports whether the webhook's latest verdict on a token is a recent
// denial, with no canary to show that it could allow one.
func (s *Snapshot) Denying() bool {
	return s.Callers.Streak.Tokens > 0 && s.At.Sub(s.Callers.Streak.LastDenial) < recentWindow && s.Condition(health.CanaryPasses).Status != health.True
}

// DeniesEveryone reports whether those denials are hard to explain by bad tokens.
// One known token may have been revoked, and a few lookalikes may have expired.
func (s *Snapshot) DeniesEveryone() bool {
	streak := s.Callers.Streak
	return s.Denying() && (streak.Known >= 2 || streak.Lookalikes >= 5+2*streak.Usual)
}
