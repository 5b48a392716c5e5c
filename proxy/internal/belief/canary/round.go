package canary

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/match"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status/health"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// round is one asking about the canary.
type round struct {
	// replica is empty for any.
	replica string
	// A round that is sealed may not be joined: a pass proves something only of
	// denials that came before it was asked.
	sealed bool
	// done is closed once the rest is set.
	done         chan struct{}
	passed, late bool
}

var (
	errDenied  = errors.New("the webhook denied the canary")
	errRemoved = errors.New("a reload removed the canary")
)

func (c *Canary) nextRound(replica string) *round {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.rounds[replica]
	if last != nil && !last.sealed {
		return last
	}
	next := &round{replica: replica, done: make(chan struct{})}
	c.rounds[replica] = next
	c.caller.Work.Go(func() {
		if last != nil {
			<-last.done
		}
		c.run(next, c.current())
	})
	return next
}

func (c *Canary) askInASecond(replica string) {
	select {
	case <-time.After(time.Second):
	case <-c.caller.Work.Context().Done():
		return
	}
	c.mu.Lock()
	waiting := c.soon[replica]
	delete(c.soon, replica)
	c.mu.Unlock()
	r := c.nextRound(replica)
	<-r.done
	if r.passed || !c.Armed() {
		for _, vouch := range waiting {
			vouch()
		}
	}
}

func (c *Canary) run(r *round, s Settings) {
	defer close(r.done)
	res, err := c.ask(r, s)
	c.seal(r)
	r.passed, r.late = err == nil, res.Late
	if r.passed && !r.late {
		c.witness.CanaryPassed(res.Replica, s.Family, res.Sent)
		c.memory.Allowed()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.rounds[r.replica] == r {
		delete(c.rounds, r.replica)
	}
	if !r.passed {
		// No call lasts longer, so no denial can be about an earlier miss.
		maps.DeleteFunc(c.missed, func(_ string, at time.Time) bool { return time.Since(at) > 2*(s.Target.Timeout+s.Deadline) })
		c.missed[cmp.Or(r.replica, res.Replica)] = time.Now()
	}
}

func (c *Canary) seal(r *round) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !r.sealed {
		r.sealed, c.asked = true, time.Now()
	}
}

func (c *Canary) ask(r *round, s Settings) (res call.Result, err error) {
	defer background.Contain(c.caller.Log, &err)
	if s.id == (cache.Key{}) {
		return res, errRemoved
	}
	version, route, sure := c.shape(s)
	res, err = c.send(r, s, version, route)
	if err != nil && !sure && !res.Sent.IsZero() && !res.Late {
		version = map[review.APIVersion]review.APIVersion{review.TokenV1: review.TokenV1beta1, review.TokenV1beta1: review.TokenV1}[version]
		res, err = c.send(r, s, version, route)
	}
	// Our own shedding says nothing of the canary.
	if !res.Sent.IsZero() && c.caller.Work.Context().Err() == nil && !errors.Is(err, memory.ErrAtCapacity) {
		c.note(s.id, version, res, err)
	}
	return res, err
}

func (c *Canary) send(r *round, s Settings, version review.APIVersion, route upstream.Route) (call.Result, error) {
	question := call.Call{
		Target: s.Target, Route: route, LateAfter: s.Deadline, OnSend: func(string) { c.seal(r) },
		Request: breaker.Request{
			Lane: call.Lane(review.Unknown, breaker.Known), Deadline: time.Now().Add(s.Deadline), Aside: true, Replica: r.replica,
		},
	}
	question.Review, question.Body = review.NewTokenReview(version, s.Token)
	res, err := c.caller.Do(c.caller.Work.Context(), question)
	if err == nil && res.Answer.Verdict != review.Allow {
		err = errDenied
	}
	return res, err
}

// shape says how to ask, and whether the version is known to suit the webhook.
func (c *Canary) shape(s Settings) (review.APIVersion, upstream.Route, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.learnt && match.Path(s.Path, c.route.Path) {
		return c.version, c.route, true
	}
	return c.version, upstream.Route{Path: s.Path}, c.learnt || c.versionWorks
}

func (c *Canary) note(id cache.Key, version review.APIVersion, res call.Result, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id != c.settings.id {
		return
	}
	conditions := c.caller.Health
	if err == nil {
		c.memory.SetPassedCanary(id)
		if !c.learnt {
			c.version, c.versionWorks = version, true
		}
		conditions.Pass(health.CanaryPasses, "Passed", "the webhook allows the canary")
		return
	}
	if passed := c.memory.PassedCanary(); passed != id && passed != (cache.Key{}) && turnedDown(err) {
		// Turned down before and after one replica allowed someone else: the token is wrong.
		if allowed, again := c.rejecting[res.Replica]; !again {
			c.rejecting[res.Replica] = time.Time{}
		} else if !allowed.IsZero() && !res.Sent.Before(allowed) {
			c.memory.SetPassedCanary(cache.Key{})
		}
	}
	if c.memory.PassedCanary() != (cache.Key{}) {
		conditions.Fail(health.CanaryPasses, "Failing", err.Error()+"; denials of known users are not believed until it passes")
		return
	}
	const remedy = "the canary has never passed, so it shields nobody; check the token in canary.tokenFile"
	conditions.Fail(health.CanaryPasses, "NeverPassed", err.Error()+"; "+remedy)
	if c.warned != id {
		c.warned = id
		c.caller.Log.Error(remedy, zap.Error(err))
	}
}

// turnedDown tells an answer about the token from one about the webhook's own state.
func turnedDown(err error) bool {
	failure, failed := errors.AsType[*upstream.Error](err)
	return errors.Is(err, errDenied) || failed && failure.Status/100 == 4 && failure.Status != http.StatusTooManyRequests
}
