package canary

import (
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/call"
	"github.com/breakwater/breakwater/proxy/internal/health"
	"github.com/breakwater/breakwater/proxy/internal/limits"
	"github.com/breakwater/breakwater/proxy/internal/match"
	"github.com/breakwater/breakwater/proxy/internal/review"
	"github.com/breakwater/breakwater/proxy/internal/upstream"
)

// round is one call about the canary.
type round struct {
	// done is closed once passed is set.
	done   chan struct{}
	passed bool
}

var (
	errDenied  = errors.New("the webhook denied the canary")
	errRemoved = errors.New("a reload removed the canary")
)

func (c *Canary) nextRound() *round {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next == nil {
		c.next = &round{done: make(chan struct{})}
	}
	if !c.running {
		c.running = true
		c.work.Go(c.run)
	}
	return c.next
}

func (c *Canary) run() {
	for {
		c.mu.Lock()
		r, settings := c.next, c.settings
		c.running = r != nil
		c.mu.Unlock()
		if r == nil {
			return
		}
		if r.passed = c.askOnce(r, settings) == nil; !r.passed {
			c.mu.Lock()
			c.missed = time.Now()
			c.mu.Unlock()
		}
		c.seal(r)
		close(r.done)
	}
}

// seal lets nobody else join a round.
func (c *Canary) seal(r *round) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next == r {
		c.next, c.asked = nil, time.Now()
	}
}

func (c *Canary) askOnce(r *round, s Settings) (err error) {
	defer background.Contain(c.log, &err)
	if s.id == (cache.Key{}) {
		return errRemoved
	}
	question := &call.Call{
		Target: s.Target, LateAfter: s.Deadline, Unjudged: true, OnSend: func() { c.seal(r) },
		Request: breaker.Request{Lane: call.Lane(review.Unknown, breaker.Known), MaxWait: s.Deadline, Budget: s.Deadline},
	}
	var version review.APIVersion
	version, question.Route = c.shape(s)
	question.Review, question.Body = review.NewTokenReview(version, s.Token)
	res, err := c.caller.Do(c.work.Context(), question)
	if err == nil && res.Answer.Verdict != review.Allow {
		err = errDenied
	}
	// Our own shedding says nothing of the canary.
	if !res.Sent.IsZero() && c.work.Context().Err() == nil && !errors.Is(err, limits.ErrAtCapacity) {
		c.note(s.id, err)
	}
	return err
}

func (c *Canary) shape(s Settings) (review.APIVersion, upstream.Route) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.learnt && match.Path(s.Path, c.route.Path) {
		return c.version, c.route
	}
	return c.version, upstream.Route{Path: s.Path}
}

func (c *Canary) note(id cache.Key, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	conditions := c.caller.Health
	if err == nil {
		c.memory.SetPassedCanary(id)
		conditions.Pass(health.CanaryPasses, "Passed", "the webhook allows the canary")
		return
	}
	if !c.learnt {
		c.version = map[review.APIVersion]review.APIVersion{review.TokenV1: review.TokenV1beta1, review.TokenV1beta1: review.TokenV1}[c.version]
	}
	if c.memory.PassedCanary() == id {
		conditions.Fail(health.CanaryPasses, "Failing", err.Error()+"; denials of known users are not believed until it passes")
		return
	}
	const remedy = "the canary has never passed, so it shields nobody; check the token in canary.tokenFile"
	conditions.Fail(health.CanaryPasses, "NeverPassed", err.Error()+"; "+remedy)
	if c.warned != id {
		c.warned = id
		c.log.Error(remedy, zap.Error(err))
	}
}
