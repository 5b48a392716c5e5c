package call

import (
	"context"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

// lookEvery is how often a call that is still out is considered for a hedge.
const lookEvery = 250 * time.Millisecond

// race makes one attempt, and beside it whatever hedges the gate grants. The first
// answer wins. A loser keeps its slot until it ends.
func (t *tries) race(req breaker.Request) (best Result) {
	t.left--
	slot, err := t.queue(req)
	if err != nil {
		return Result{err: err}
	}
	if !t.free() || !t.Review.Kind.Cacheable() || t.left == 0 {
		return t.attempt(slot)
	}

	ended, out := make(chan Result, t.left+1), 1
	t.Work.Go(func() { ended <- t.attempt(slot) })
	look := time.NewTicker(lookEvery)
	defer look.Stop()
	for latest, sent := slot, time.Now(); out > 0; {
		select {
		case res := <-ended:
			out--
			// A late denial does not win at once, since that is how a sick replica ends a call.
			if res.err == nil && (!res.Late || res.Said != breaker.Denied) {
				t.hearOut(ended, out, res.Sent)
				return res
			}
			if best.Sent.IsZero() || res.err == nil {
				best = res
			}
		case <-look.C:
			hedge := t.hedge(latest, sent)
			if hedge != nil {
				latest, sent, out = hedge, time.Now(), out+1
				t.Work.Go(func() { ended <- t.attempt(hedge) })
			}
		}
	}
	return best
}

// hearOut passes on a refusal from an attempt that lost, but was sent after the winner,
// and so is the newer word.
func (t *tries) hearOut(ended <-chan Result, out int, winnerSent time.Time) {
	if out == 0 || t.OnNewer == nil {
		return
	}
	t.Work.Go(func() {
		defer background.Contain(t.Log, new(error))
		for range out {
			res := <-ended
			if res.err == nil && res.Sent.After(winnerSent) && res.Answer.Verdict != review.Allow && (t.Review.Kind != review.TokenReview || res.Trusted()) {
				t.OnNewer(res)
			}
		}
	})
}

// queue waits for a slot. The time that a retry loses there is our doing, like a first attempt's.
func (t *tries) queue(req breaker.Request) (*breaker.Slot, error) {
	if req.Repeat && req.Ticket != nil {
		defer time.AfterFunc(leastTime, func() { t.Ticket.HeldUp.Store(true) }).Stop()
	}
	return t.acquire(t.ctx, req)
}

// acquire waits for a slot, for as long as ctx lasts. Nobody watches the time of a
// call that has no caller, or of a repeat, so those also stop at their deadline.
func (t *tries) acquire(ctx context.Context, req breaker.Request) (*breaker.Slot, error) {
	if t.Relay != nil && !t.Queued {
		slot, overCap := t.Gate.Force(req)
		if overCap {
			t.Stats.Observe(status.Observed{OverCap: 1})
		}
		return slot, nil
	}
	if req.Ticket == nil || req.Background || req.Repeat {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, req.Deadline, breaker.ErrQueueTimeout)
		defer cancel()
	}
	queued := time.Now()
	slot, err := t.Gate.Acquire(ctx, req)
	if err == nil && t.Replay == nil {
		t.Stats.QueueWait(t.Review.Kind, slot.Lane.Flow, time.Since(queued), req.Repeat)
	}
	return slot, err
}

// hedge returns a slot for one more attempt beside a slow one, or nil.
func (t *tries) hedge(slow *breaker.Slot, sent time.Time) *breaker.Slot {
	if !slow.Slow() {
		return nil
	}
	// Behind a balancer, a new connection may reach another backend.
	moved := t.Replay == nil && t.Target.Client.At(slow.Address).LeaveIfSilent(sent)
	if !t.wanted(0) {
		return nil
	}
	granted := slow.TakeHedge(moved)
	if !granted {
		return nil
	}
	// Nobody was waiting, so there is a slot now or none that is worth waiting for.
	ctx, cancel := context.WithTimeout(t.ctx, leastTime)
	defer cancel()
	slot, err := t.acquire(ctx, t.away(slow.Address))
	if err == nil {
		t.left--
	}
	return slot
}
