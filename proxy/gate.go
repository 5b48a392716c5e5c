package proxy

import (
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/monitor"
	"github.com/breakwater/breakwater/proxy/review"
)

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
