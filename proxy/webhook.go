package proxy

import (
	"context"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/internal/call"
	"github.com/breakwater/breakwater/proxy/internal/canary"
	"github.com/breakwater/breakwater/proxy/internal/health"
	"github.com/breakwater/breakwater/proxy/internal/limits"
	"github.com/breakwater/breakwater/proxy/internal/monitor"
	"github.com/breakwater/breakwater/proxy/internal/pipeline"
	"github.com/breakwater/breakwater/proxy/internal/review"
	"github.com/breakwater/breakwater/proxy/internal/stats"
	"github.com/breakwater/breakwater/proxy/internal/verdicts"
)

// webhook is everything about one webhook that outlives a reload.
type webhook struct {
	parts   *pipeline.Parts
	monitor *monitor.Monitor
	// retire ends the monitor.
	retire context.CancelFunc
}

// startWebhook is the one place where a webhook's parts are assembled.
func startWebhook(pol *policy, remembered *verdicts.Webhook, work *background.Group, env environment, log *zap.Logger) *webhook {
	log = log.With(zap.String("webhook", pol.Name))
	parts := &pipeline.Parts{Log: log, Work: work, Budgets: limits.New(), Verdicts: remembered, Stats: stats.NewRecorder()}
	parts.Caller = &call.Caller{
		Process: work.Context(),
		Gate:    breaker.NewGate(breaker.Class(review.KindCount), pol.gateSettings(), monitor.LogCircuits(log)),
		Replies: parts.Budgets.Replies,
		Stats:   parts.Stats,
		Health:  health.NewTracker(monitor.LogConditions(log)),
	}
	parts.Canary = canary.New(parts.Caller, remembered, work, log)
	ctx, retire := context.WithCancel(work.Context())
	h := &webhook{parts: parts, monitor: monitor.New(parts.Caller, parts.Canary, log), retire: retire}
	h.configure(pol)
	work.Go(func() { h.monitor.Run(ctx, env.random) })
	return h
}

func (h *webhook) configure(pol *policy) {
	h.parts.Caller.Gate.Configure(pol.gateSettings())
	h.parts.Canary.Configure(canary.Settings{Token: pol.canaryToken, Target: pol.target, Path: pol.Path, Deadline: pol.Deadline})
	h.monitor.Configure(monitor.Settings{Target: pol.target, HasCanary: pol.Canary.TokenFile != "", Serving: pol.serving})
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
