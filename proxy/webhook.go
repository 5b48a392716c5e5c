package proxy

import (
	"context"
	"crypto/x509"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/health"
	"github.com/breakwater/breakwater/proxy/internal/review"
	"github.com/breakwater/breakwater/proxy/internal/state"
)

// webhook is everything about one webhook that outlives a reload. No part is
// shared with another, so one that hangs costs the others nothing.
type webhook struct {
	proxy *Proxy
	log   *zap.Logger
	// latest is for work that no request started. Requests bring their own policy.
	latest atomic.Pointer[policy]

	door           door
	gate           *breaker.Gate
	tokens, access *cache.Cache
	flights        flights
	witness        witness
	canary         canary
	// longestTimeout is the longest that a caller has offered to wait, by kind.
	longestTimeout [review.KindCount]atomic.Int64

	tally  tally
	health *health.Tracker
	// certificate is the last that the webhook showed.
	certificate atomic.Pointer[x509.Certificate]
	warnDenial  sync.Once

	// reconfigured wakes the monitor; retire ends it.
	reconfigured chan struct{}
	retire       context.CancelFunc
}

func (p *Proxy) startWebhook(pol *policy, saved state.Webhook) {
	h := &webhook{
		proxy:        p,
		log:          p.log.With(zap.String("webhook", pol.Name)),
		tokens:       cache.New(pol.tokenSettings()),
		access:       cache.New(pol.accessSettings()),
		flights:      flights{byKey: map[cache.Key]*flight{}},
		reconfigured: make(chan struct{}, 1),
	}
	h.tally.start()
	h.gate = breaker.NewGate(breaker.Class(review.KindCount), pol.gateSettings(), h.logCircuit)
	h.health = health.NewTracker(h.logCondition)
	h.configure(pol)
	h.restore(saved)

	ctx, retire := context.WithCancel(p.ctx)
	h.retire = retire
	p.spawn(func() { h.monitor(ctx) })
}

func (h *webhook) configure(pol *policy) {
	pol.hook = h
	h.gate.Configure(pol.gateSettings())
	h.tokens.Configure(pol.tokenSettings())
	h.access.Configure(pol.accessSettings())
	if old := h.latest.Swap(pol); old != nil && old.identity != pol.identity {
		h.health.Track()
		h.certificate.Store(nil)
	}
	h.health.Track(pol.conditions()...)
	select {
	case h.reconfigured <- struct{}{}:
	default:
	}
}

func (h *webhook) cacheFor(kind review.Kind) *cache.Cache {
	if kind == review.TokenReview {
		return h.tokens
	}
	return h.access
}

// laneOf gives each kind its own queues and circuits. Class Unknown, which no
// review has, is for the canary and for health checks.
func laneOf(kind review.Kind, flow breaker.Flow) breaker.Lane {
	return breaker.Lane{Class: breaker.Class(kind), Flow: flow}
}

func (pol *policy) gateSettings() breaker.Settings {
	return breaker.Settings{
		MaxConcurrent: pol.Limits.MaxConcurrent,
		MaxQueue:      pol.Limits.MaxQueue,
		MaxPerSecond:  pol.Limits.MaxPerSecond,
		Failures:      pol.Breaker.Failures,
		OpenFor:       pol.Breaker.OpenFor,
	}
}

func (pol *policy) tokenSettings() cache.Settings {
	c := pol.Cache
	return cache.Settings{AllowTTL: c.AllowTTL, DenyTTL: c.DenyTTL, StaleFor: c.StaleFor, MaxAllows: c.MaxAllows, MaxDenials: c.MaxDenials}
}

func (pol *policy) accessSettings() cache.Settings {
	settings := pol.tokenSettings()
	settings.AllowTTL, settings.DenyTTL, settings.StaleFor = pol.Authorization.AllowTTL, pol.Authorization.DenyTTL, pol.Authorization.StaleFor
	return settings
}

func (pol *policy) conditions() []health.Type {
	types := []health.Type{health.Resolves, health.Connects}
	if pol.client.UsesTLS() {
		types = append(types, health.Handshakes)
	}
	types = append(types, health.Answers)
	if pol.client.UsesTLS() || pol.serving != nil {
		types = append(types, health.CertificatesValid)
	}
	if pol.hasCanary() {
		types = append(types, health.CanaryPasses)
	}
	return types
}
