// Package shadow predicts, in observe mode, which reviews enforcing would fail. Each
// call that enforcing would have made goes through a second gate, with the same code for
// its wait, retries and hedges. Only the webhook is replaced: an attempt ends as a real
// call did that was sent at about the same moment.
package shadow

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.uber.org/zap"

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
	// kube-apiserver's attempts at one review are under repeatWithin apart.
	repeatWithin = 2500 * time.Millisecond
	maxRepeats   = 4096
	// atOnce is a wait for a slot so short that the attempt stands for its own real call.
	atOnce = 100 * time.Millisecond
)

// Gate is one webhook's shadow.
type Gate struct {
	*breaker.Gate
	caller *call.Caller
	stats  *stats.Recorder

	// repeats are the reviews that kube-apiserver is about to send again. Enforcing
	// would make those attempts itself, as part of one review.
	repeats *lru.Cache[cache.Key, time.Time]
	// latest is each lane's last real call.
	latest [review.KindCount][breaker.FlowCount]atomic.Pointer[Run]
}

// New returns a shadow around a gate of its own.
func New(gate *breaker.Gate, work *background.Group, log *zap.Logger, recorder *stats.Recorder) *Gate {
	repeats, _ := lru.New[cache.Key, time.Time](maxRepeats) // the only error is a size under 1
	return &Gate{Gate: gate, caller: &call.Caller{Work: work, Log: log, Gate: gate}, stats: recorder, repeats: repeats}
}

// Run is one real call.
type Run struct {
	// Repeat marks a call that is one more attempt at an earlier review.
	Repeat bool

	gate   *Gate
	review review.Review
	key    cache.Key
	began  time.Time

	// ended is closed once the rest is set.
	ended   chan struct{}
	took    time.Duration
	verdict review.Verdict
	err     error
}

// Begin starts the shadow of a call that is about to be relayed. key is zero for a
// review that kube-apiserver does not repeat. End must follow.
func (g *Gate) Begin(c call.Call, wait call.Wait, key cache.Key, hasStale bool) *Run {
	c.Review = review.Review{Kind: c.Review.Kind, Subkind: c.Review.Subkind} // it outlives the request, so it keeps no token
	c.Body, c.Route = nil, upstream.Route{}
	r := &Run{gate: g, review: c.Review, key: key, began: time.Now(), ended: make(chan struct{})}
	g.latest[c.Lane.Class][c.Lane.Flow].Store(r)
	if failedAt, ok := g.repeats.Peek(key); ok && time.Since(failedAt) < repeatWithin {
		r.Repeat = g.repeats.Remove(key)
	}
	if !r.Repeat {
		g.caller.Work.Go(func() { r.predict(c, wait, hasStale) })
	}
	return r
}

// End reports how the real call ended.
func (r *Run) End(res call.Result, err error) {
	r.took, r.verdict, r.err = time.Since(r.began), res.Answer.Verdict, err
	close(r.ended)
	if failure, failed := errors.AsType[*upstream.Error](err); failed && r.key != (cache.Key{}) && call.Retried(r.review, failure) {
		r.gate.repeats.Add(r.key, time.Now())
	}
}

func (r *Run) predict(c call.Call, wait call.Wait, hasStale bool) {
	g, lane := r.gate, c.Lane
	ctx := g.caller.Work.Context()
	c.Replay = func(ctx context.Context, repeat bool) (review.Answer, error) {
		if !repeat && time.Since(r.began) < atOnce {
			return r.replay(ctx)
		}
		return g.latest[lane.Class][lane.Flow].Load().replay(ctx)
	}
	res, err := g.caller.Ask(ctx, c, wait, func() {})
	if hasStale || err == nil && (res.Said != breaker.Denied || !res.Late) {
		return
	}
	g.stats.Observe(status.Observed{WouldFail: 1})
	select {
	case <-r.ended:
		// A bad token's bearer gets a 401 either way.
		if r.err == nil && (r.review.Kind != review.TokenReview || r.verdict == review.Allow) {
			g.stats.Observe(status.Observed{WouldFailMore: 1})
		}
	case <-ctx.Done():
	}
}

// replay takes as long as the real call did, and ends as it did.
func (r *Run) replay(ctx context.Context) (review.Answer, error) {
	sent := time.Now()
	select {
	case <-r.ended:
	case <-ctx.Done():
		return review.Answer{}, ctx.Err()
	}
	if errors.Is(r.err, context.Canceled) && r.took >= breaker.Silence {
		<-ctx.Done() // its caller gave up on it, and enforcing would not have
	}
	call.Sleep(ctx, r.took-time.Since(sent))
	return review.Answer{Verdict: r.verdict}, cmp.Or(ctx.Err(), r.err)
}
