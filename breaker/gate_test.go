package breaker

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestResize(t *testing.T) {
	onFakeTime(t, withCap(3), func(r *rig) {
		slots, next := r.takeMany(Known, 3), r.queue(Known)
		r.Configure(withCap(2))
		if slots[0].Done(Answered); !next.waiting() {
			r.Fatal("a call started with two of two slots in use")
		}
		slots[1].Done(Answered)
		r.expect(next, nil, 0)

		last := r.queue(Known)
		r.Configure(withCap(3))
		r.expect(last, nil, 0)
	})
}

func TestOpenCircuitOutlivesNewSettings(t *testing.T) {
	onFakeTime(t, withCap(8), func(r *rig) {
		r.trip(New)
		r.Configure(Settings{MaxConcurrent: 4, MaxQueue: 1, Failures: 50, OpenFor: time.Second})
		r.expect(r.queue(New), ErrOpen, 0)
		pass(time.Second + time.Millisecond)
		r.take(New).Done(Failed)
		r.expectState(New, Open)
	})
}

func TestForcedSlotsCountAgainstTheCap(t *testing.T) {
	onFakeTime(t, withCap(1), func(r *rig) {
		first, firstOver := r.Force(request(New))
		second, secondOver := r.Force(request(New))
		if firstOver || !secondOver {
			r.Errorf("over the cap: %t then %t, want false then true", firstOver, secondOver)
		}
		next := r.queue(Known)
		if first.Done(Neutral); !next.waiting() {
			r.Fatal("a call started beside a forced one")
		}
		second.Done(Neutral)
		r.expect(next, nil, 0)
	})
}

func TestTryAcquireTakesOnlySpareSlots(t *testing.T) {
	onFakeTime(t, withCap(4), func(r *rig) {
		_, first := r.TryAcquire(request(Doubtful))
		_, second := r.TryAcquire(request(Doubtful))
		if !first || second {
			r.Errorf("got %t then %t, want the one slot under the flow's ceiling", first, second)
		}
	})
}

func TestSnapshotTellsAbandonedAndOverdueSlots(t *testing.T) {
	onFakeTime(t, withCap(2), func(r *rig) {
		abandoned := request(Known)
		abandoned.Callers = new(atomic.Int32)
		begin(r.Context(), r.Gate, abandoned)
		r.take(Known)
		pass(abandoned.Hold + time.Second)
		r.queue(New)
		snap := r.Snapshot()
		if snap.InUse != 2 || snap.Peak != 2 || snap.Abandoned != 1 || snap.Overdue != time.Second || snap.Lanes[New].Queued != 1 {
			r.Errorf("snapshot %+v", snap)
		}
	})
}

// The count of slots here is the test's own, from what Acquire returned.
func TestNoHistoryBreaksTheCap(t *testing.T) {
	settings := rapid.Custom(func(t *rapid.T) Settings {
		return Settings{
			MaxConcurrent: rapid.IntRange(1, 6).Draw(t, "cap"), MaxQueue: rapid.IntRange(0, 4).Draw(t, "queue"),
			MaxPerSecond: rapid.SampledFrom([]float64{0, 0, 3}).Draw(t, "rate"), Failures: rapid.IntRange(1, 3).Draw(t, "failures"), OpenFor: openFor,
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			now := settings.Draw(t, "settings")
			g := NewGate(2, now, func(Lane, State) {})
			var (
				pending []*ticket
				held    []*Slot
			)
			collect := func(t *rapid.T) {
				pending = slices.DeleteFunc(pending, func(p *ticket) bool {
					if p.waiting() {
						return false
					}
					if p.err == nil {
						held = append(held, p.slot)
					}
					if p.err == nil && len(held) > now.MaxConcurrent || p.waited > budget {
						t.Fatalf("%v after %s, with %d of %d slots in use", p.err, p.waited, len(held), now.MaxConcurrent)
					}
					return true
				})
				if snap := g.Snapshot(); snap.InUse != len(held) {
					t.Fatalf("the gate counts %d slots in use, and %d are held", snap.InUse, len(held))
				}
			}
			anyHeld := func(t *rapid.T) int {
				if len(held) == 0 {
					t.Skip("no slot is held")
				}
				return rapid.IntRange(0, len(held)-1).Draw(t, "slot")
			}
			acquire := func(t *rapid.T) {
				req := request(rapid.SampledFrom([]Flow{Known, Returning, New, Doubtful}).Draw(t, "flow"))
				req.Lane.Class = rapid.SampledFrom([]Class{0, 0, 1}).Draw(t, "class")
				pending = append(pending, begin(ctx, g, req))
			}
			t.Repeat(map[string]func(*rapid.T){
				"": collect, "acquire": acquire, "acquire again": acquire,
				"late": func(t *rapid.T) { held[anyHeld(t)].Late() },
				"done": func(t *rapid.T) {
					i := anyHeld(t)
					held[i].Done(rapid.SampledFrom([]Result{Neutral, Failed, Answered, Allowed}).Draw(t, "result"))
					held = slices.Delete(held, i, i+1)
				},
				"wait":      func(t *rapid.T) { pass(time.Duration(rapid.IntRange(1, 3000).Draw(t, "ms")) * time.Millisecond) },
				"configure": func(t *rapid.T) { now = settings.Draw(t, "settings"); g.Configure(now) },
			})

			// Nor does any history jam a lane.
			pass(budget)
			collect(t)
			for _, slot := range held {
				slot.Done(Answered)
			}
			for _, lane := range g.Snapshot().Lanes {
				pass(time.Hour)
				slot, err := g.Acquire(ctx, Request{Lane: lane.Lane, MaxWait: maxWait, Budget: budget})
				if err != nil {
					t.Fatalf("an idle gate refuses %+v: %v", lane, err)
				}
				slot.Done(Answered)
			}
		})
	})
}
