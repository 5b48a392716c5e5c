// Package pipeline is the path of a review from kube-apiserver to one webhook and
// back. request.go reads top to bottom, and ends each request with one event.
package pipeline

import (
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/belief"
	"github.com/breakwater/breakwater/proxy/internal/belief/canary"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/family"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/shadow"
	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/audit"
	"github.com/breakwater/breakwater/proxy/match"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

// Parts are the pieces of one webhook that outlive a reload. None is shared with
// another webhook, so one that hangs costs the others nothing.
type Parts struct {
	*call.Caller
	Verdicts *store.Webhook
	Canary   *canary.Canary
	Witness  belief.Witness
	Shadow   *shadow.Gate
	Families *family.Tracker
	// Audit is the process's.
	Audit *audit.Trail

	// HeldRequests counts those that are on the budget.
	HeldRequests atomic.Int64

	// seed turns tokens and names into sources.
	seed    maphash.Seed
	passing atomic.Int64
	flights flights
	// latestRules are those of the last reload.
	latestRules atomic.Pointer[match.Rules]
	// longestTimeout is the longest that a caller has offered to wait, by kind.
	longestTimeout [review.KindCount]atomic.Int64
	// makeWay is heard by each observed login that is late, the longest so first.
	makeWay chan struct{}
}

// NewParts is the one place where they are assembled. predictor is the gate of observe mode's shadow.
func NewParts(caller *call.Caller, predictor *breaker.Gate, verdicts *store.Webhook, trail *audit.Trail) *Parts {
	p := &Parts{
		Caller: caller, Verdicts: verdicts, Families: caller.Stats.Families, Audit: trail, Shadow: shadow.New(predictor, caller.Work, caller.Log, caller.Stats),
		seed: maphash.MakeSeed(), flights: flights{byKey: map[cache.Key]*flight{}}, makeWay: make(chan struct{}),
	}
	p.Canary = canary.New(caller, verdicts, &p.Witness)
	return p
}

// Touch takes each lock that a review needs, and so blocks if one is wedged.
func (p *Parts) Touch() {
	p.Witness.AllowedSince(time.Time{})
	p.Verdicts.Stats()
	p.Canary.Armed()
	p.Caller.Health.Conditions()
	p.Stats.Observe(status.Observed{})
	p.flights.mu.Lock()
	defer p.flights.mu.Unlock()
}

// Pipeline is one webhook as of one reload. It never changes, and a request keeps
// to the one that it started with.
type Pipeline struct {
	*Parts
	config config.Webhook
	target *call.Target
	// identity is the upstream's, and part of every cache key.
	identity string
	rules    *match.Rules
	// callback is the token with which the webhook calls kube-apiserver, or empty.
	callback review.Token
}

// New puts settings and parts together.
func New(parts *Parts, settings config.Webhook, target *call.Target, callback review.Token) *Pipeline {
	rules := match.NewRules(settings.Refuse)
	parts.latestRules.Store(rules)
	return &Pipeline{Parts: parts, config: settings, target: target, callback: callback, identity: target.Client.Identity(), rules: rules}
}
