// Package shadow predicts, in observe mode, which reviews enforcing would fail. It
// puts each call that enforcing would have made through a second gate with the real
// rules, and holds the slot for as long as the real call took.
package shadow

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/upstream"
)

const (
	// kube-apiserver makes up to apiServerAttempts at a review, under repeatWithin apart.
	apiServerAttempts = 5
	repeatWithin      = 2500 * time.Millisecond
	maxRepeats        = 4096
)

// Gate is one webhook's shadow.
type Gate struct {
	*breaker.Gate
	work  *background.Group
	stats *stats.Recorder

	mu sync.Mutex
	// repeats are the reviews that kube-apiserver is about to send again. Enforcing
	// would make those attempts itself, as part of one review.
	repeats   *simplelru.LRU[cache.Key, attempts]
	histories [review.KindCount][breaker.FlowCount]history
}

type attempts struct {
	made int
	at   time.Time
	// failed is set once enforcing would have given up.
	failed bool
}

// New returns a shadow around a gate of its own.
func New(gate *breaker.Gate, work *background.Group, recorder *stats.Recorder) *Gate {
	repeats, _ := simplelru.NewLRU[cache.Key, attempts](maxRepeats, nil) // the only error is a size under 1
	return &Gate{Gate: gate, work: work, stats: recorder, repeats: repeats}
}

// Run is one real call and its shadow.
type Run struct {
	// Repeat marks a call that is one more attempt at an earlier review.
	Repeat bool

	gate    *Gate
	call    call.Call
	key     cache.Key
	earlier attempts
	began   time.Time
	// number is its place in history.
	history *history
	number  uint64
	// fallsBack marks a caller who would have had a stale answer.
	fallsBack bool

	mu sync.Mutex
	// ended is closed once the real call's ending is set.
	ended     chan struct{}
	took      time.Duration
	said      breaker.Result
	retried   bool
	predicted bool
	fails     bool
}

// Begin starts the shadow of a call that is about to be relayed. key is zero for a
// review that kube-apiserver does not repeat. End must follow.
func (g *Gate) Begin(c call.Call, key cache.Key, hasStale bool) *Run {
	c.Body, c.Callers = nil, nil
	r := &Run{gate: g, call: c, key: key, began: time.Now(), fallsBack: hasStale, ended: make(chan struct{})}
	g.mu.Lock()
	r.history = &g.histories[c.Lane.Class][c.Lane.Flow]
	r.number = r.history.begin()
	if found, ok := g.repeats.Peek(key); ok && time.Since(found.at) < repeatWithin {
		r.earlier, r.Repeat = found, true
		g.repeats.Remove(key)
	}
	g.mu.Unlock()
	if r.earlier.failed {
		r.predicted, r.fails, r.fallsBack = true, true, false
	} else {
		g.work.Go(r.follow)
	}
	return r
}

// End reports how the real call ended.
func (r *Run) End(res call.Result, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.took, r.said = time.Since(r.began), res.Said
	if errors.Is(err, context.Canceled) && res.Late {
		r.took = r.call.Target.Timeout // enforcing would not have hung up
	}
	failure, failed := errors.AsType[*upstream.Error](err)
	r.retried = failed && r.key != cache.Key{} && call.Retried(r.call.Review, failure) && r.earlier.made+1 < apiServerAttempts
	close(r.ended)
	r.gate.mu.Lock()
	r.history.end(r)
	r.gate.mu.Unlock()
	if r.predicted {
		r.settle()
	}
}

func (r *Run) answered() bool {
	return r.said != breaker.Neutral && r.said != breaker.Failed && r.said != breaker.Unreachable
}

// predict records, once, whether enforcing would have failed the review.
func (r *Run) predict(fails bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.predicted {
		return
	}
	if r.predicted, r.fails = true, fails; fails && !r.fallsBack {
		r.gate.stats.Observe(status.Observed{WouldFail: 1})
	}
	select {
	case <-r.ended:
		r.settle()
	default:
	}
}

// settle runs once both the prediction and the real ending are in.
func (r *Run) settle() {
	// A bad token's bearer gets a 401 either way.
	if r.fails && !r.fallsBack && r.answered() && r.said != breaker.Denied {
		r.gate.stats.Observe(status.Observed{WouldFailMore: 1})
	}
	if r.retried {
		r.gate.mu.Lock()
		defer r.gate.mu.Unlock()
		r.gate.repeats.Add(r.key, attempts{made: r.earlier.made + 1, at: r.began.Add(r.took), failed: r.fails && !r.fallsBack})
	}
}
