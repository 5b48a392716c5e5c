package breaker

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestEachFlowStopsAtItsCeiling(t *testing.T) {
	for limit, ceilings := range map[int][FlowCount]int{
		1: {1, 1, 1, 1}, 2: {2, 1, 1, 1}, 4: {4, 3, 2, 1}, 13: {13, 12, 11, 10}, 29: {29, 27, 25, 23}, 100: {100, 90, 80, 70},
	} {
		for flow, ceiling := range ceilings {
			t.Run(fmt.Sprintf("%s of %d", Flow(flow), limit), func(t *testing.T) {
				onFakeTime(t, withCap(limit), func(r *rig) {
					r.takeMany(Flow(flow), ceiling)
					r.expect(r.queue(Flow(flow)), ErrQueueTimeout, maxWait)
				})
			})
		}
	}
}

func TestFreedSlotGoesToHighestFlow(t *testing.T) {
	onFakeTime(t, withCap(1), func(r *rig) {
		held := r.take(Known)
		doubtful, fresh, returning, known := r.queue(Doubtful), r.queue(New), r.queue(Returning), r.queue(Known)
		for flow, next := range []*ticket{known, returning, fresh, doubtful} {
			if held.Done(Answered); !next.started() {
				r.Fatalf("the %s call was passed over", Flow(flow))
			}
			held = next.slot
		}
	})
}

func TestClassesOfOneFlowTakeTurns(t *testing.T) {
	onFakeTime(t, withCap(1), func(r *rig) {
		held := r.take(Known)
		r.queue(Known)
		other := request(Known)
		other.Lane.Class = 1
		last := begin(r.Context(), r.Gate, other)
		if held.Done(Answered); !last.started() {
			r.Fatal("one class had two turns while the other waited")
		}
	})
}

// keepBusy runs closed-loop clients of one flow until the test ends, and counts their sheds.
func (r *rig) keepBusy(flow Flow, clients int, latency time.Duration) (sheds *atomic.Int32) {
	sheds = new(atomic.Int32)
	var running sync.WaitGroup
	r.Cleanup(running.Wait)
	for i := range clients {
		running.Go(func() {
			for time.Sleep(time.Duration(i) * time.Microsecond); r.Context().Err() == nil; {
				slot, err := r.Acquire(r.Context(), request(flow))
				if time.Sleep(latency); err != nil {
					sheds.Add(1)
				} else {
					slot.Done(Allowed)
				}
			}
		})
	}
	return sheds
}

func TestNoFlowStarvesBehindKnownTraffic(t *testing.T) {
	for _, limit := range []int{1, 2, 3, 4, 5, 8, 13, 30} {
		t.Run(fmt.Sprint("cap ", limit), func(t *testing.T) {
			onFakeTime(t, withCap(limit), func(r *rig) {
				sheds := [FlowCount]*atomic.Int32{Known: r.keepBusy(Known, 2*limit, 50*time.Millisecond)}
				pass(time.Second)
				for flow := Returning; flow < FlowCount; flow++ {
					sheds[flow] = r.keepBusy(flow, 2, 50*time.Millisecond)
				}
				pass(3 * maxWait)
				for flow, n := range sheds {
					if n.Load() > 0 {
						r.Errorf("%d %s calls were shed by a healthy webhook's gate", n.Load(), Flow(flow))
					}
				}
			})
		})
	}
}

// The lower flows' calls here never end, and known traffic keeps earning them turns.
func TestBorrowingLeavesKnownUsersASlot(t *testing.T) {
	for _, limit := range []int{2, 3, 4, 8, 13, 30} {
		t.Run(fmt.Sprint("cap ", limit), func(t *testing.T) {
			onFakeTime(t, withCap(limit), func(r *rig) {
				sheds := r.keepBusy(Known, limit+1, 20*time.Millisecond)
				for range 3 * limit {
					pass(100 * time.Millisecond)
					r.queue(Doubtful)
					r.queue(New)
					r.queue(Returning)
				}
				pass(maxWait)
				lower := 0
				for _, lane := range r.Snapshot().Lanes {
					if lane.Flow != Known {
						lower += lane.InUse
					}
				}
				if most := limit - max(1, limit/10); lower == 0 || lower > most || sheds.Load() > 0 {
					r.Errorf("the lower flows hold %d slots, want 1 to %d; %d known calls were shed", lower, most, sheds.Load())
				}
			})
		})
	}
}

func TestMaxPerSecond(t *testing.T) {
	paced := withCap(100)
	paced.MaxPerSecond = 2
	t.Run("spaces calls and refuses at once what cannot start in time", func(t *testing.T) {
		onFakeTime(t, paced, func(r *rig) {
			var tickets []*ticket
			for range 6 {
				tickets = append(tickets, r.queue(New))
			}
			r.expect(r.queue(New), ErrRateLimited, 0)
			for i, ticket := range tickets {
				<-ticket.done
				if want := time.Duration(i) * time.Second / 2; ticket.err != nil || ticket.waited.Truncate(time.Millisecond) != want {
					r.Errorf("call %d: %v after %s, want a start after %s", i, ticket.err, ticket.waited, want)
				}
			}
		})
	})
	t.Run("a flood cannot book the turns ahead of known users", func(t *testing.T) {
		onFakeTime(t, paced, func(r *rig) {
			for range 20 {
				r.queue(Doubtful)
			}
			known := r.queue(Known)
			if pass(501 * time.Millisecond); !known.started() {
				r.Error("the next turn did not go to the known call")
			}
		})
	})
	t.Run("lifting it frees those who wait", func(t *testing.T) {
		onFakeTime(t, paced, func(r *rig) {
			r.take(New)
			next := r.queue(New)
			r.Configure(withCap(100))
			r.expect(next, nil, 0)
		})
	})
}
