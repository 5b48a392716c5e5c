package proxy

import (
	"context"
	"hash/maphash"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/internal/belief/canary"
	"github.com/breakwater/breakwater/proxy/internal/pipeline"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/shadow"
	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/audit"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/monitor"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/memory"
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

// startWebhook is the one place where a webhook's parts are assembled.
func startWebhook(pol *policy, remembered *store.Webhook, gate *gate, trail *audit.Trail, work *background.Group, held *memory.Pool, env environment, log *zap.Logger) *webhook {
	log = log.With(zap.String("webhook", pol.Name))
	recorder := stats.NewRecorder()
	parts := &pipeline.Parts{
		Log: log, Work: work, Budgets: held.Budgets(), Verdicts: remembered, Stats: recorder,
		Families: recorder.Families, Audit: trail, Seed: maphash.MakeSeed(),
	}
	parts.Caller = &call.Caller{
		Work:    work,
		Log:     log,
		Gate:    gate.Gate,
		Budgets: parts.Budgets,
		Stats:   parts.Stats,
		Health:  health.NewTracker(monitor.LogConditions(log)),
	}
	parts.Shadow = shadow.New(breaker.NewGate(breaker.Class(review.KindCount), pol.gateSettings(), func(breaker.Change) {}), work, log, parts.Stats)
	parts.Canary = canary.New(parts.Caller, remembered, work, log, parts.CanaryPassed)
	ctx, retire := context.WithCancel(work.Context())
	h := &webhook{parts: parts, gate: gate, monitor: monitor.New(parts.Caller, parts.Canary, log), retire: retire}
	h.resolver = replicas.NewResolver(env.lookup, func(addresses []string) {
		parts.Caller.Gate.SetReplicas(addresses)
		parts.Shadow.SetReplicas(addresses)
	})
	h.configure(pol)
	work.Go(func() { h.resolver.Run(ctx) })
	work.Go(func() { h.monitor.Run(ctx, env.random) })
	return h
}

func (h *webhook) configure(pol *policy) {
	h.parts.Caller.Gate.Configure(pol.gateSettings())
	h.parts.Shadow.Configure(pol.gateSettings())
	h.parts.Stats.Configure(pol.Webhook)
	h.resolver.Configure(pol.Upstream.Replicas)
	h.parts.Canary.Configure(canary.Settings{Token: pol.canaryToken, Target: pol.target, Path: pol.Path, Deadline: pol.Deadline.Value})
	h.monitor.Configure(monitor.Settings{Target: pol.target, HasCanary: pol.Canary.TokenFile != "", Serving: pol.serving})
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

// takeGate returns the gate that was retired from the policy's path, or a new one.
func (p *Proxy) takeGate(pol *policy) *gate {
	g, found := p.retired[pol.Path]
	delete(p.retired, pol.Path)
	if !found {
		g = new(gate)
		g.Gate = breaker.NewGate(breaker.Class(review.KindCount), pol.gateSettings(), func(c breaker.Change) { monitor.LogGate(g.log.Load())(c) })
	}
	g.log.Store(p.log.With(zap.String("webhook", pol.Name)))
	return g
}

// leastLimit keeps a single worker busy: one call at work, and one for a known user.
const leastLimit = 2

func (pol *policy) gateSettings() breaker.Settings {
	limits := pol.Limits
	start, most := limits.MaxConcurrent.Value, max(limits.MaxConcurrent.Value, limits.GrowTo.Value)
	s := breaker.Settings{
		Least: start, Start: start, Most: most, MaxQueue: limits.MaxQueue, MaxPerSecond: limits.MaxPerSecond,
		Failures: pol.Breaker.Failures.Value, CountErrors: !pol.Breaker.Failures.Auto, OpenFor: pol.Breaker.OpenFor,
		Reserve: pol.Callback.TokenFile != "", Without: pol.without,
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
