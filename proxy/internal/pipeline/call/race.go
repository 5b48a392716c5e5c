package call

import (
	"context"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/review"
)

// maxAtOnce bounds the attempts that one review has out.
const maxAtOnce = 3

type ending struct {
	Result
	err error
}

// race makes one attempt. If that stalls, and there is another replica or
// connection to try, it makes another beside it, and the first answer wins. The
// loser keeps its slot until it ends, and what it says is dropped.
func (t *tries) race(req breaker.Request) (Result, error) {
	t.left--
	slot, err := t.acquire(t.ctx, &t.call, req)
	if err != nil {
		return Result{}, err
	}
	replicas, client := t.Gate.Replicas(), t.call.Target.Client.At(slot.Replica())
	if !t.free() || !t.call.Review.Kind.Cacheable() || replicas == 1 && !client.UsesTLS() && !slot.MayBeLost() {
		return t.attempt(&t.call, slot)
	}

	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	endings, out := make(chan ending, t.left+1), 0
	begin := func(attempt func() (Result, error)) {
		out++
		t.Work.Go(func() {
			var end ending
			defer func() { endings <- end }()
			defer background.Contain(t.Log, &end.err)
			end.Result, end.err = attempt()
		})
	}
	begin(func() (Result, error) { return t.attempt(&t.call, slot) })
	sent, patience := time.Now(), max(leastTime, min(slot.StallsAfter(), time.Until(t.ends)/3))
	// A second opinion is not hedged, since that could lead back to the first. It is
	// waited for until it is late, even if the caller has its stale answer by then.
	secondOpinion := req.Placement == breaker.Elsewhere
	if secondOpinion {
		patience = t.call.LateAfter
	}
	stalled := time.NewTimer(patience)
	defer stalled.Stop()

	var best ending
	for out > 0 {
		select {
		case end := <-endings:
			out--
			// A late denial is how a sick replica ends a stall, so the others are heard first.
			if end.err == nil && (!end.Late || end.Answer.Verdict == review.Allow || t.call.Review.Kind != review.TokenReview) {
				return end.Result, nil
			}
			if best.Sent.IsZero() || end.err == nil {
				best = end
			}
		case <-stalled.C:
			if secondOpinion {
				return Result{}, context.DeadlineExceeded
			}
			if !slot.StallIsRare() {
				continue
			}
			moved, placement := client.LeaveStalled(sent), breaker.Elsewhere
			if replicas == 1 {
				placement = breaker.Anywhere
			}
			// With nowhere else to go, the gate says whether the same address is worth a try.
			req := t.again(placement, slot.Replica())
			req.Hedge = replicas == 1 && !moved
			if !t.wanted(0) || req.Hedge && (out >= maxAtOnce || !slot.MayBeLost() || !slot.TakeHedge()) {
				continue
			}
			if out < maxAtOnce && (out < replicas || moved || req.Hedge) && t.Gate.TakeRetry(t.call.Source) {
				t.left, sent = t.left-1, time.Now()
				begin(func() (Result, error) {
					next, err := t.acquire(ctx, &t.call, req)
					if err != nil {
						return Result{}, err
					}
					return t.attempt(&t.call, next)
				})
			}
			stalled.Reset(patience)
		}
	}
	return best.Result, best.err
}
