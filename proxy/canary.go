package proxy

import (
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/health"
	"github.com/breakwater/breakwater/proxy/internal/review"
	"github.com/breakwater/breakwater/proxy/internal/upstream"
)

// canary asks about a token that must always pass, one call at a time.
type canary struct {
	mu sync.Mutex
	// passed is the canaryID that has passed at least once; warned is the one
	// last reported as never having done so.
	passed, warned cache.Key
	// next is the round that has not been sent. Only that one may be joined: a
	// pass proves something only of denials that came before it was asked.
	next    *round
	running bool
	// asked is when a round last went out, and missed when one last failed to pass.
	asked, missed time.Time

	// The canary is asked the way the last review of a known user was. Until there
	// is one, it tries each version in turn.
	learnt  bool
	version review.APIVersion
	route   upstream.Route
}

// round is one call of the canary.
type round struct {
	// done is closed once passed is set: the canaryID that passed, or zero.
	done   chan struct{}
	passed cache.Key
}

func (pol *policy) hasCanary() bool { return pol.canaryID != cache.Key{} }

// hasPassed is false for a canary that may just be wrong, and so shields nobody.
func (c *canary) hasPassed(pol *policy) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return pol.hasCanary() && c.passed == pol.canaryID
}

func (c *canary) learn(version review.APIVersion, route upstream.Route) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.learnt, c.version, c.route = true, version, route
}

// confirmByCanary returns nil if the canary, asked from now on, bears a denial
// out. The flight's slot is free by now, or a cap of one would deadlock.
func (f *flight) confirmByCanary() error {
	late := f.overdue.Load()
	f.hook.canary.learn(f.review.APIVersion, f.route)
	r := f.hook.askCanary()
	overdue := time.AfterFunc(f.Deadline-time.Since(f.sent), func() { f.overdue.Store(true) })
	defer overdue.Stop()
	<-r.done // at most two rounds, each bounded by the deadline and upstream.timeout
	switch {
	case r.passed != f.canaryID:
		return errCanaryFailed
	case late && f.hook.canary.missedSince(f.sent):
		return errLateDenial
	default:
		return nil
	}
}

// missedSince catches the end of an outage: a call that stalled in it still ends
// in a denial, by when the canary passes again.
func (c *canary) missedSince(t time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.missed.After(t)
}

func (h *webhook) askCanary() *round {
	c := &h.canary
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next == nil {
		c.next = &round{done: make(chan struct{})}
	}
	if !c.running {
		c.running = true
		h.proxy.spawn(h.runCanary)
	}
	return c.next
}

func (h *webhook) runCanary() {
	c := &h.canary
	for {
		c.mu.Lock()
		r := c.next
		c.running = r != nil
		c.mu.Unlock()
		if r == nil {
			return
		}
		pol := h.latest.Load()
		if pol.askOnce(r) == nil {
			r.passed = pol.canaryID
		} else {
			c.mu.Lock()
			c.missed = time.Now()
			c.mu.Unlock()
		}
		c.seal(r)
		close(r.done)
	}
}

// seal lets nobody else join a round.
func (c *canary) seal(r *round) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next == r {
		c.next, c.asked = nil, time.Now()
	}
}

var errCanaryDenied = errors.New("the webhook denied the canary")

func (pol *policy) askOnce(r *round) (err error) {
	h := pol.hook
	defer h.contain(&err)
	if !pol.hasCanary() {
		return errCanaryFailed // removed by a reload since the round was asked for
	}
	c := &call{policy: pol, lateAfter: pol.Deadline, canary: true}
	c.callers.Store(1)
	slot, err := c.acquire(h.proxy.ctx, laneOf(review.Unknown, breaker.Known), pol.Deadline, pol.Deadline)
	if err != nil {
		return err // our own shedding says nothing of the canary
	}
	h.canary.seal(r)

	var version review.APIVersion
	version, c.route = h.canary.shape(pol)
	c.review, c.body.data = review.NewTokenReview(version, pol.canaryToken)
	answer, _, err := c.send(slot)
	if err == nil && answer.Verdict != review.Allow {
		err = errCanaryDenied
	}
	if h.proxy.ctx.Err() == nil && !errors.Is(err, errAtCapacity) {
		pol.noteCanary(err)
	}
	return err
}

func (c *canary) shape(pol *policy) (review.APIVersion, upstream.Route) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.learnt && pol.serves(c.route.Path) {
		return c.version, c.route
	}
	if c.version == "" {
		c.version = review.TokenV1beta1
	}
	return c.version, upstream.Route{Path: pol.Path}
}

func (pol *policy) noteCanary(err error) {
	h, c := pol.hook, &pol.hook.canary
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.passed = pol.canaryID
		h.health.Pass(health.CanaryPasses, "Passed", "the webhook allows the canary")
		return
	}
	if !c.learnt {
		c.version = map[review.APIVersion]review.APIVersion{review.TokenV1: review.TokenV1beta1, review.TokenV1beta1: review.TokenV1}[c.version]
	}
	if c.passed == pol.canaryID {
		h.health.Fail(health.CanaryPasses, "Failing", err.Error()+"; denials of known users are not believed until it passes")
		return
	}
	const remedy = "the canary has never passed, so it shields nobody; check the token in canary.tokenFile"
	h.health.Fail(health.CanaryPasses, "NeverPassed", err.Error()+"; "+remedy)
	if c.warned != pol.canaryID {
		c.warned = pol.canaryID
		h.log.Error(remedy, zap.Error(err))
	}
}
