package call

import (
	"context"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/review"
)

// lookEvery is how often a call that is still out is considered for a hedge.
const lookEvery = 250 * time.Millisecond

type ending struct {
	Result
	err error
}

// final reports an ending that makes the other attempts needless. A late denial is not
// one, since that is how a sick replica ends a call.
func (e ending) final() bool { return e.err == nil && (!e.Late || e.Said != breaker.Denied) }

// race makes one attempt, and beside it whatever hedges the gate grants. The first
// answer wins. A loser keeps its slot until it ends.
func (t *tries) race(req breaker.Request) (Result, error) {
	t.left--
	slot, err := t.queue(req)
	if err != nil {
		return Result{}, err
	}
	if !t.free() || !t.call.Review.Kind.Cacheable() || t.left == 0 {
		return t.attempt(&t.call, slot)
	}

	endings, out := make(chan ending, t.left+1), 1
	t.begin(endings, slot)
	look := time.NewTicker(lookEvery)
	defer look.Stop()
	var best ending
	for sent := time.Now(); out > 0; {
		select {
		case end := <-endings:
			if end.final() {
				t.hearOut(endings, out-1, end.Sent)
				return end.Result, nil
			}
			if best.Sent.IsZero() || end.err == nil {
				best = end
			}
			out--
		case <-look.C:
			if hedge := t.hedge(slot, sent); hedge != nil {
				slot, sent, out = hedge, time.Now(), out+1
				t.begin(endings, slot)
			}
		}
	}
	return best.Result, best.err
}

// hearOut passes on a refusal from an attempt that lost, but was sent after the winner,
// and so is the newer word.
func (t *tries) hearOut(endings <-chan ending, out int, winnerSent time.Time) {
	if out == 0 || t.call.OnNewer == nil {
		return
	}
	t.Work.Go(func() {
		var err error
		defer background.Contain(t.Log, &err)
		for range out {
			end := <-endings
			if end.err == nil && end.Sent.After(winnerSent) && end.Answer.Verdict != review.Allow && (t.call.Review.Kind != review.TokenReview || end.Trusted()) {
				t.call.OnNewer(end.Result)
			}
		}
	})
}

// queue waits for a slot. The time that a retry loses there is our doing, like a first attempt's.
func (t *tries) queue(req breaker.Request) (*breaker.Slot, error) {
	if req.Repeat && req.Ticket != nil {
		ticket := req.Ticket
		defer time.AfterFunc(leastTime, func() { ticket.HeldUp.Store(true) }).Stop()
	}
	return t.acquire(t.ctx, &t.call, req)
}

func (t *tries) begin(endings chan<- ending, slot *breaker.Slot) {
	t.Work.Go(func() {
		var end ending
		defer func() { endings <- end }()
		defer background.Contain(t.Log, &end.err)
		end.Result, end.err = t.attempt(&t.call, slot)
	})
}

// hedge returns a slot for one more attempt beside a slow one, or nil.
func (t *tries) hedge(slow *breaker.Slot, sent time.Time) *breaker.Slot {
	if !slow.Slow() {
		return nil
	}
	// Behind a balancer, a new connection may reach another backend.
	moved := t.call.Replay == nil && t.call.Target.Client.At(slow.Address()).LeaveIfSilent(sent)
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
	slot, err := t.acquire(ctx, &t.call, t.away(slow.Address()))
	if err != nil {
		return nil
	}
	t.left--
	return slot
}
