// Package canary asks the webhook about a token that must always pass. While it
// does not, the webhook's denials say nothing about anyone else's token.
package canary

import (
	"sync"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/belief"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// Settings are a canary's, as of one reload.
type Settings struct {
	// Token is empty for no canary.
	Token review.Token
	// Family is the token's, as in belief.Token.
	Family   uint64
	Target   *call.Target
	Path     string
	Deadline time.Duration

	// id stands for this token at this upstream. It is zero for no canary.
	id cache.Key
}

// Canary makes one call at a time at each replica.
type Canary struct {
	caller *call.Caller
	// memory keeps which canary has passed, so that a restart in an outage does not
	// make a good one look misconfigured.
	memory  *store.Webhook
	witness *belief.Witness

	mu       sync.Mutex
	settings Settings
	// warned is the id last reported as never having passed.
	warned cache.Key
	// rounds holds each replica's latest, until that is done.
	rounds map[string]*round
	// soon is what awaits a pass at each replica that AskSoon is about to ask.
	soon map[string][]func()
	// asked is when a round last went out, and missed when one last failed to pass.
	asked  time.Time
	missed map[string]time.Time
	// rejecting are the replicas that have turned down a canary that is yet to pass,
	// each with the time at which it next allowed a real user, or zero.
	rejecting map[string]time.Time

	// The canary is asked the way the last review of a known user was. Until there
	// is one, it tries each version in turn.
	learnt, versionWorks bool
	version              review.APIVersion
	route                upstream.Route
}

// New returns a canary with no token.
func New(caller *call.Caller, memory *store.Webhook, witness *belief.Witness) *Canary {
	return &Canary{
		caller: caller, memory: memory, witness: witness, version: review.TokenV1beta1,
		rounds: map[string]*round{}, soon: map[string][]func(){}, missed: map[string]time.Time{}, rejecting: map[string]time.Time{},
	}
}

// Configure applies a reload.
func (c *Canary) Configure(settings Settings) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if settings.Token.Reveal() != "" {
		settings.id = c.memory.CanaryID(settings.Target.Client.Identity(), settings.Token)
	}
	if settings.id != c.settings.id {
		clear(c.rejecting)
		c.versionWorks = false
	}
	c.settings = settings
}

func (c *Canary) current() Settings {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.settings
}

// IsSet reports whether the config names a canary.
func (c *Canary) IsSet() bool { return c.current().id != cache.Key{} }

// Armed is false for a canary that may just be wrong, and so shields nobody. One
// that has replaced a good one stays armed until it is shown to be wrong: it may
// have been renewed in the middle of an outage.
func (c *Canary) Armed() bool { return c.IsSet() && c.memory.PassedCanary() != cache.Key{} }

// Proven reports whether this very canary has ever passed.
func (c *Canary) Proven() bool { return c.IsSet() && c.memory.PassedCanary() == c.current().id }

// Learn notes how the webhook is asked about real users.
func (c *Canary) Learn(version review.APIVersion, route upstream.Route) {
	c.mu.Lock()
	defer c.mu.Unlock()
	route.Traceparent, route.Tracestate = "", ""
	c.learnt, c.version, c.route = true, version, route
}

// SawAllow notes that a replica has allowed a real user.
func (c *Canary) SawAllow(replica string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if allowed, ok := c.rejecting[replica]; ok && allowed.IsZero() {
		c.rejecting[replica] = time.Now()
	}
}

// Rested returns how long ago the canary was last asked, and false while it is being asked.
func (c *Canary) Rested() (time.Duration, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.asked), len(c.rounds) == 0
}

// Ask starts a round at a replica, or with "" at any, unless one is yet to be sent.
func (c *Canary) Ask(replica string) { c.nextRound(replica) }

// AskSoon is for those who do not wait, and costs a replica one call a second however
// many they are. vouch, if not nil, is called unless the canary then fails and is armed.
func (c *Canary) AskSoon(replica string, vouch func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiting, due := c.soon[replica]
	if vouch != nil {
		waiting = append(waiting, vouch)
	}
	c.soon[replica] = waiting
	if !due {
		c.caller.Work.Go(func() { c.askInASecond(replica) })
	}
}

// Consult asks the replica that gave a denial, whose call went out at sent. That
// call's slot must be free by now, or a cap of one would deadlock.
func (c *Canary) Consult(replica string, sent time.Time) belief.Canary {
	r := c.nextRound(replica)
	<-r.done // at most two rounds, each bounded by the deadline and upstream.timeout
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !r.passed:
		return belief.CanaryFails
	case r.late || c.missed[replica].After(sent):
		return belief.CanaryUnsure
	default:
		return belief.CanaryPasses
	}
}
