package proxy

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/health"
	"github.com/breakwater/breakwater/proxy/internal/review"
)

const (
	// monitorTick is jittered by a tenth either way, so that the nodes of a
	// control plane do not check a shared webhook in step.
	monitorTick = 5 * time.Second
	// A healthy webhook is checked after this many ticks with no call; an
	// unhealthy one after each.
	idleTicks    = 3
	checkTimeout = 3 * time.Second
)

// monitor keeps the conditions current when live traffic does not, and logs
// changes in how reviews fare.
func (h *webhook) monitor(ctx context.Context) {
	var (
		trouble troubleLog
		calls   uint64
		idle    int
	)
	for {
		timer := time.NewTimer(time.Duration(float64(monitorTick) * (0.9 + 0.2*rand.Float64())))
		select {
		case <-ctx.Done():
			timer.Stop()
			return
		case <-h.reconfigured: // also at the start
			timer.Stop()
			h.checkUnknown(ctx)
		case <-timer.C:
			totals := h.tally.mark()
			trouble.update(h.log, totals)
			if idle++; totals.callsEnded() != calls {
				calls, idle = totals.callsEnded(), 0
			}
			if h.checkDue(ctx, idle) {
				idle = 0
			}
		}
		h.health.Inspect(h.certificates(), time.Now())
	}
}

// checkUnknown tries an upstream or a canary that nothing has tried yet.
func (h *webhook) checkUnknown(ctx context.Context) {
	pol := h.latest.Load()
	switch {
	case pol.hasCanary() && (!h.canary.hasPassed(pol) || h.conditionIs(unknown, health.CanaryPasses)):
		h.askCanary()
	case h.conditionIs(unknown, health.Resolves) || h.conditionIs(health.Condition.Failing, health.Resolves, health.Connects, health.Handshakes):
		h.probe(ctx, pol)
	}
}

// checkDue reports whether it probed. The canary is asked even under traffic,
// since no other review can show that it still passes.
func (h *webhook) checkDue(ctx context.Context, idle int) bool {
	pol := h.latest.Load()
	if pol.hasCanary() {
		h.canary.mu.Lock()
		rested := time.Since(h.canary.asked)
		busy := h.canary.running
		h.canary.mu.Unlock()
		if !busy && (rested >= idleTicks*monitorTick || !h.canary.hasPassed(pol) || h.conditionIs(health.Condition.Failing, health.CanaryPasses)) {
			h.askCanary()
		}
		return false
	}
	if idle >= idleTicks || idle > 0 && h.conditionIs(health.Condition.Failing, health.Resolves, health.Connects, health.Handshakes) {
		h.probe(ctx, pol)
		return true
	}
	return false
}

// probe connects without sending a review. It takes a slot, since even that
// occupies a synchronous worker, and gives way if none is spare.
func (h *webhook) probe(ctx context.Context, pol *policy) {
	slot, ok := h.gate.TryAcquire(breaker.Request{Lane: laneOf(review.Unknown, breaker.Doubtful), Hold: checkTimeout})
	if !ok {
		return
	}
	defer slot.Done(breaker.Neutral)
	limited, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	stage, certificate, err := pol.client.Probe(limited)
	switch {
	case ctx.Err() != nil || h.latest.Load().identity != pol.identity:
	case err != nil:
		h.noteFailure(err)
	default:
		if certificate != nil {
			h.certificate.Store(certificate)
		}
		h.health.Reconnected(stage)
	}
}

func unknown(c health.Condition) bool { return c.Status == health.Unknown }

// conditionIs reports whether any of the named conditions matches.
func (h *webhook) conditionIs(match func(health.Condition) bool, types ...health.Type) bool {
	return slices.ContainsFunc(h.health.Conditions(), func(c health.Condition) bool {
		return slices.Contains(types, c.Type) && match(c)
	})
}

// certificates are those on the path of this webhook's reviews.
func (h *webhook) certificates() []health.Certificate {
	pol := h.latest.Load()
	return slices.DeleteFunc([]health.Certificate{
		{Role: "upstream", Certificate: h.certificate.Load()},
		{Role: "upstream_client", Certificate: pol.client.Certificate},
		{Role: servingRole, Certificate: pol.serving},
	}, func(c health.Certificate) bool { return c.Certificate == nil })
}

const servingRole = "serving"
