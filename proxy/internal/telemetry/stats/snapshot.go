package stats

import (
	"maps"
	"slices"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/health"
)

// Snapshot is all that is known of one webhook at one moment. Metrics, the status
// page and the diagnosis are all made from it.
type Snapshot struct {
	Gate           breaker.Snapshot
	Tokens, Access cache.Stats
	StaleRunsOut   time.Time
	Conditions     []health.Condition
	// HasCredentials means that Breakwater proves itself to the webhook, and
	// CanaryProven that the canary has passed at some time.
	HasCredentials, CanaryProven bool

	// Recorder.Read fills in the rest.
	Settings config.Webhook
	Ever     Reviews
	// Recent is the last Seconds, about a minute.
	Recent   *Span
	Seconds  float64
	Calm     Calm
	Verdicts Verdicts
	// Proven is the recent reviews of the families that have passed, and Unproven of the rest.
	Proven, Unproven status.Tally
	// Flooded means that most new tokens have lately hung, or been denied late.
	Flooded bool
	// FailingSources and FailingPaths are set when so few tokens or users, or
	// paths, account for every recent failure while others are answered.
	FailingSources, FailingPaths int
	// AlwaysNew counts the users whose tokens are each used once.
	AlwaysNew int
	// Forecast covers the time since the settings last changed, which is Watched.
	Forecast, observed status.Observed
	Watched            time.Duration
}

// Read completes a snapshot.
func (r *Recorder) Read(s *Snapshot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.Ever, s.Recent = maps.Clone(r.earlier), sum(r.spans)
	s.Ever.add(r.now.Reviews)
	s.Settings, s.Seconds, s.Calm, s.Verdicts = r.settings, time.Since(s.Recent.Began).Seconds(), r.calm, r.verdicts
	s.Forecast, s.observed, s.Watched = r.forecast, r.observed, time.Since(r.configured)
	s.FailingSources, s.FailingPaths = r.failingSources.blamed(), r.failingPaths.blamed()
	// A family is judged by what is known now: at a cold start, users fail before the first passes.
	for key, tally := range s.Recent.families {
		if r.Families.History(key).Passed {
			s.Proven = s.Proven.Plus(tally)
		} else {
			s.Unproven = s.Unproven.Plus(tally)
		}
	}
	s.AlwaysNew = len(slices.DeleteFunc(r.newTokens.Values(), func(n int) bool { return n < repeats }))
	// What hung before a circuit opened may have been the start of an outage.
	for _, span := range r.spans {
		s.Flooded = (s.Flooded || span.Gate.Flooded) && !CircuitOpen(span.Gate)
	}
	s.Flooded = s.Flooded && !CircuitOpen(s.Gate) || s.Gate.Flooded
	// The cache cannot tell why it gave a stale allow. One that is being refreshed will
	// not run out, unless the webhook is down, which no caller then waits to hear.
	down := slices.ContainsFunc(s.Conditions, func(c health.Condition) bool { return c.Status == health.False && !c.OurSetup() })
	if s.Observing() || time.Until(s.StaleRunsOut) > 0 && time.Since(r.lastRescue) >= cache.StaleWatch && !down {
		s.StaleRunsOut = time.Time{}
	}
}

// CircuitOpen reports whether any circuit is not closed.
func CircuitOpen(gate breaker.Snapshot) bool {
	return slices.ContainsFunc(gate.Lanes, func(l breaker.LaneSnapshot) bool { return l.State != breaker.Closed })
}

// lanes are those worth listing: the token flows, and any other that has been used.
func (s *Snapshot) lanes() []breaker.LaneSnapshot {
	return slices.DeleteFunc(slices.Clone(s.Gate.Lanes), func(l breaker.LaneSnapshot) bool {
		kind := review.Kind(l.Class)
		return kind == review.Unknown || kind != review.TokenReview && len(s.Ever.Of(kind, l.Flow))+l.InUse+l.Queued == 0
	})
}

// Replicas returns none unless the config lists some.
func (s *Snapshot) Replicas() []breaker.ReplicaSnapshot {
	return slices.DeleteFunc(slices.Clone(s.Gate.Replicas), func(r breaker.ReplicaSnapshot) bool { return r.Address == "" })
}

// Observing reports whether the webhook is in observe mode.
func (s *Snapshot) Observing() bool { return s.Settings.Mode == config.ModeObserve }

// Denying reports whether the webhook's latest verdict on a token is a recent
// denial, with no canary to show that it could allow one.
func (s *Snapshot) Denying() bool {
	return time.Since(s.Verdicts.lastDenial) < window && health.Find(s.Conditions, health.CanaryPasses).Status != health.True
}

// DeniesEveryone reports whether those denials are hard to explain by bad tokens.
// One known token may have been revoked, and a few lookalikes may have expired.
func (s *Snapshot) DeniesEveryone() bool {
	return s.Denying() && (s.Verdicts.Known >= 2 || s.Verdicts.Lookalikes >= 5+2*s.Verdicts.usual)
}

// Status fills in what was measured of a webhook.
func (s *Snapshot) Status() status.Webhook {
	recent, allows := s.Recent, s.Tokens.Allows
	outcomes, causes := recent.Reviews.Ends()
	w := status.Webhook{
		Name: s.Settings.Name, Path: s.Settings.Path, Mode: s.Settings.Mode, Conditions: s.Conditions, Slots: s.Gate.Slots,
		Cache: status.Cache{
			Allows: allows.Entries + s.Access.Allows.Entries, Denials: s.Tokens.Denials.Entries + s.Access.Denials.Entries,
			AllowBytes: allows.Bytes, MaxBytes: allows.MaxBytes, EvictedEarly: allows.EarlyEvictions, StaleRunsOut: s.StaleRunsOut,
		},
		Recent: status.Recent{
			Seconds: s.Seconds, Outcomes: outcomes, StaleCauses: causes,
			Calls: recent.Took.Count, FailedCalls: recent.Failed, LateCalls: recent.Late, Retries: recent.Retried,
			LatencyP50Seconds: recent.Took.Quantile(0.5), LatencyP99Seconds: recent.Took.Quantile(0.99),
		},
	}
	for _, r := range s.Replicas() {
		w.Replicas = append(w.Replicas, status.Replica{
			Address: r.Address, State: status.WordFor(r.State), Reason: r.Reason.String(),
			WorkingLimit: r.WorkingLimit, InUse: r.InUse, Stalled: r.Stalled, Calls: r.Calls, Failures: r.Failures,
		})
	}
	for _, lane := range s.lanes() {
		kind := review.Kind(lane.Class)
		w.Lanes = append(w.Lanes, status.Lane{
			Kind: status.WordFor(kind), Flow: status.WordFor(lane.Flow),
			InUse: lane.InUse, Queued: lane.Queued, Circuit: status.WordFor(lane.State), Outcomes: recent.Reviews.Of(kind, lane.Flow),
		})
	}
	if s.Observing() {
		w.Observed = &s.Forecast
	}
	return w
}
