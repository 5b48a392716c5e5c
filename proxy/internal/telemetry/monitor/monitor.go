// Package monitor keeps a webhook's conditions current when live traffic does
// not, and logs changes in how its reviews fare.
package monitor

import (
	"context"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/belief/canary"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/status/health"
)

const (
	// tick is jittered by a tenth either way, so that the nodes of a control plane
	// do not check a shared webhook in step.
	tick = 5 * time.Second
	// A healthy webhook is checked after this many ticks with no call; an
	// unhealthy one after each.
	idleTicks = 3
)

// Settings are a monitor's, as of one reload.
type Settings struct {
	Target    *call.Target
	HasCanary bool
	Serving   health.Listener
}

// Monitor watches one webhook.
type Monitor struct {
	caller *call.Caller
	health *health.Tracker
	canary *canary.Canary
	log    *zap.Logger

	settings     atomic.Pointer[Settings]
	reconfigured chan struct{}
}

// New returns a monitor that must be configured before it is run.
func New(caller *call.Caller, canary *canary.Canary, log *zap.Logger) *Monitor {
	return &Monitor{caller: caller, health: caller.Health, canary: canary, log: log, reconfigured: make(chan struct{}, 1)}
}

// Configure applies a reload. What was known of another upstream is forgotten.
func (m *Monitor) Configure(s Settings) {
	if old := m.settings.Swap(&s); old != nil && !old.sameUpstream(&s) {
		m.health.Track()
		m.health.SawCertificate(nil)
	}
	m.health.Track(s.conditions()...)
	select {
	case m.reconfigured <- struct{}{}:
	default:
	}
}

func (s *Settings) sameUpstream(other *Settings) bool {
	return s.Target.Client.Identity() == other.Target.Client.Identity()
}

func (s *Settings) conditions() []health.Type {
	types := []health.Type{health.Resolves, health.Connects}
	if s.Target.Client.UsesTLS() {
		types = append(types, health.Handshakes)
	}
	types = append(types, health.Answers)
	if s.Target.Client.UsesTLS() || s.Serving.Own != nil {
		types = append(types, health.CertificatesValid)
	}
	if s.HasCanary {
		types = append(types, health.CanaryPasses)
	}
	return types
}

// Run watches until ctx ends. random returns a number from 0 to 1.
func (m *Monitor) Run(ctx context.Context, random func() float64) {
	var (
		trouble  troubleLog
		replicas replicaLog
		idle     int
	)
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.reconfigured: // also at the start
			m.checkUnknown(ctx)
		case <-time.After(time.Duration(float64(tick) * (0.9 + 0.2*random()))):
			gate := m.caller.Gate.Snapshot()
			latest, recent := m.caller.Stats.Mark(gate)
			trouble.update(m.log, recent)
			replicas.update(m.log, gate.Replicas)
			idle++
			if latest.Took.Count > 0 {
				idle = 0
			}
			m.checkDue(ctx, idle)
		}
		m.health.Inspect(append(m.Certificates(), m.settings.Load().Serving.Certificates()...), time.Now())
	}
}

// checkUnknown tries an upstream or a canary that nothing has tried yet.
func (m *Monitor) checkUnknown(ctx context.Context) {
	unknown := func(name health.Type) bool { return health.Find(m.health.Conditions(), name).Status == health.Unknown }
	switch s := m.settings.Load(); {
	case s.HasCanary && (!m.canary.Proven() || unknown(health.CanaryPasses)):
		m.canary.Ask("")
	case unknown(health.Resolves) || m.unreachable():
		m.connect(ctx, s)
	}
}

// checkDue asks the canary even under traffic, since no other review can show that it still passes.
func (m *Monitor) checkDue(ctx context.Context, idle int) {
	s := m.settings.Load()
	rested, resting := m.canary.Rested()
	switch {
	case s.HasCanary && resting && (rested >= idleTicks*tick || !m.canary.Proven() || m.health.Failing(health.CanaryPasses)):
		m.canary.Ask("")
	case !s.HasCanary && idle > 0 && (idle%idleTicks == 0 || m.unreachable()):
		m.connect(ctx, s)
	}
}

func (m *Monitor) unreachable() bool {
	return m.health.Failing(health.Resolves, health.Connects, health.Handshakes)
}

func (m *Monitor) connect(ctx context.Context, s *Settings) {
	m.caller.Connect(ctx, s.Target, func() bool { return s.sameUpstream(m.settings.Load()) })
}

// Certificates are those between Breakwater and this webhook.
func (m *Monitor) Certificates() []health.Certificate {
	return health.Known(
		health.Certificate{Role: health.Upstream, Certificate: m.health.Certificate()},
		health.Certificate{Role: health.UpstreamClient, Certificate: m.settings.Load().Target.Client.Certificate},
	)
}
