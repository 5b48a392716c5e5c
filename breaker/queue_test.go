package breaker

import (
	"context"
	"testing"
	"time"
)

func TestQueueIsBoundedByLane(t *testing.T) {
	for _, room := range []int{0, 2} {
		settings := withCap(1)
		settings.MaxQueue = room
		onFakeTime(t, settings, func(r *rig) {
			r.take(New)
			for _, flow := range []Flow{New, Known} {
				for range room {
					if !r.queue(flow).waiting() {
						r.Fatalf("a %s call found no place in a queue of %d", flow, room)
					}
				}
				r.expect(r.queue(flow), ErrQueueFull, 0)
			}
		})
	}
}

func TestWaitEndsAtTheBudget(t *testing.T) {
	onFakeTime(t, withCap(1), func(r *rig) {
		r.take(Known)
		req := request(Known)
		req.Budget = maxWait / 4
		r.expect(begin(r.Context(), r.Gate, req), ErrQueueTimeout, req.Budget)
	})
}

func TestCallerThatLeavesGivesUpItsPlace(t *testing.T) {
	onFakeTime(t, withCap(1), func(r *rig) {
		held := r.take(Known)
		ctx, leave := context.WithCancel(r.Context())
		gone, next := begin(ctx, r.Gate, request(Known)), r.queue(Known)
		leave()
		r.expect(gone, context.Canceled, 0)
		held.Done(Answered)
		r.expect(next, nil, 0)
	})
}

func TestCongestion(t *testing.T) {
	const brief = 50 * time.Millisecond
	// timeOut fills the one slot, and has n calls time out behind it.
	timeOut := func(r *rig, n int) *Slot {
		held := r.take(Known)
		for range n {
			r.queue(New)
		}
		pass(maxWait)
		return held
	}
	t.Run("a burst is waited out, oldest first", func(t *testing.T) {
		onFakeTime(t, withCap(1), func(r *rig) {
			held := timeOut(r, 1)
			oldest, newest := r.queue(New), r.queue(New)
			held.Done(Answered)
			r.expect(oldest, nil, 0)
			r.expect(newest, ErrQueueTimeout, maxWait)
		})
	})
	t.Run("a queue that keeps timing out waits briefly, newest first", func(t *testing.T) {
		onFakeTime(t, withCap(1), func(r *rig) {
			held := timeOut(r, 5)
			oldest, newest := r.queue(New), r.queue(New)
			held.Done(Answered)
			r.expect(newest, nil, 0)
			r.expect(oldest, ErrQueueTimeout, brief)
		})
	})
	t.Run("other flows keep their patience", func(t *testing.T) {
		onFakeTime(t, withCap(1), func(r *rig) {
			timeOut(r, 5)
			r.expect(r.queue(Returning), ErrQueueTimeout, maxWait)
		})
	})
	t.Run("it ends after a quiet spell", func(t *testing.T) {
		onFakeTime(t, withCap(1), func(r *rig) {
			timeOut(r, 5)
			pass(5 * time.Second)
			r.expect(r.queue(New), ErrQueueTimeout, maxWait)
		})
	})
	t.Run("it ends when there is room again", func(t *testing.T) {
		onFakeTime(t, withCap(1), func(r *rig) {
			timeOut(r, 5).Done(Answered)
			r.take(New)
			r.expect(r.queue(New), ErrQueueTimeout, maxWait)
		})
	})
	t.Run("sheds open no circuit", func(t *testing.T) {
		onFakeTime(t, withCap(1), func(r *rig) {
			timeOut(r, 20)
			r.expectState(New, Closed)
		})
	})
}
