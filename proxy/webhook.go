package proxy

import (
	"context"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/belief/canary"
	"github.com/breakwater/breakwater/proxy/internal/pipeline"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/family"
	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/monitor"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status/health"
	"github.com/breakwater/breakwater/proxy/upstream/replicas"
)

// webhook is everything about one webhook that outlives a reload.
type webhook struct {
	parts    *pipeline.Parts
	gate     *gate
	monitor  *monitor.Monitor
	resolver *replicas.Resolver
	// retire ends the monitor and the resolver.
	retire context.CancelFunc
}

func (p *Proxy) startWebhook(r *route, remembered *store.Webhook, env environment) *webhook {
	work, log := p.work, p.log.With(zap.String("webhook", r.Name))
	gate, predictor := p.takeGate(r, log), breaker.NewGate(breaker.Class(review.KindCount), r.gateSettings(), func(breaker.Change) {})
	caller := &call.Caller{Work: work, Log: log, Gate: gate.Gate, Budgets: p.held.Budgets(), Stats: stats.NewRecorder(), Health: health.NewTracker(monitor.LogConditions(log))}
	parts := pipeline.NewParts(caller, predictor, remembered, p.audit)
	ctx, retire := context.WithCancel(work.Context())
	h := &webhook{parts: parts, gate: gate, monitor: monitor.New(parts.Caller, parts.Canary, log), retire: retire}
	h.resolver = replicas.NewResolver(env.lookup, func(addresses []string) {
		parts.Caller.Gate.SetReplicas(addresses)
		parts.Shadow.SetReplicas(addresses)
	})
	h.configure(r)
	work.Go(func() { h.resolver.Run(ctx) })
	work.Go(func() { h.monitor.Run(ctx, env.random) })
	return h
}

func (h *webhook) configure(r *route) {
	h.parts.Caller.Gate.Configure(r.gateSettings())
	h.parts.Shadow.Configure(r.gateSettings())
	h.parts.Stats.Configure(r.Webhook)
	h.resolver.Configure(r.Upstream.Replicas)
	kin := h.parts.Families.Key(family.Of(r.canaryToken, r.canaryToken.Claims()))
	h.parts.Canary.Configure(canary.Settings{Token: r.canaryToken, Family: uint64(kin), Target: r.target, Path: r.Path, Deadline: r.Deadline.Value})
	h.monitor.Configure(monitor.Settings{Target: r.target, HasCanary: r.Canary.TokenFile != "", Serving: r.serving})
}

// gate can outlive its webhook's entry in the config. The calls of one that has been renamed,
// or removed and put back, still hold the same workers, and so count against the cap.
type gate struct {
	*breaker.Gate
	// log names the webhook that has it now.
	log atomic.Pointer[zap.Logger]
	// busyUntil is when the last call of a retired gate must have ended.
	busyUntil time.Time
}

// takeGate returns the gate that was retired from the route's path, or a new one.
func (p *Proxy) takeGate(r *route, log *zap.Logger) *gate {
	g, found := p.retired[r.Path]
	delete(p.retired, r.Path)
	if !found {
		g = new(gate)
		g.Gate = breaker.NewGate(breaker.Class(review.KindCount), r.gateSettings(), func(c breaker.Change) { monitor.LogGate(g.log.Load(), c) })
	}
	g.log.Store(log)
	return g
}

// leastLimit keeps a single worker busy: one call at work, and one for a known user.
const leastLimit = 2

func (r *route) gateSettings() breaker.Settings {
	limits := r.Limits
	start, most := limits.MaxConcurrent.Value, max(limits.MaxConcurrent.Value, limits.GrowTo.Value)
	s := breaker.Settings{
		Least: start, Start: start, Most: most, MaxQueue: limits.MaxQueue, MaxPerSecond: limits.MaxPerSecond,
		Failures: r.Breaker.Failures.Value, CountErrors: !r.Breaker.Failures.Auto, OpenFor: r.Breaker.OpenFor,
		Reserve: r.Callback.TokenFile != "", Without: r.without,
		// A ceiling that was set may be the number of workers, and those go on with a call that is ended.
		MayHangUp: limits.MaxConcurrent.Auto && limits.GrowTo.Auto,
	}
	if limits.MaxConcurrent.Auto {
		s.Least = min(leastLimit, start)
	}
	if !limits.MaxQueueWait.Auto {
		s.MaxWait = max(1, limits.MaxQueueWait.Value)
	}
	return s
}
