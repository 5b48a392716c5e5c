package breaker

import (
	"slices"
	"testing"
	"time"
)

func TestCircuitCountsFailuresInARow(t *testing.T) {
	for name, tc := range map[string]struct {
		results []Result
		want    State
	}{
		"four failures":             {[]Result{Failed, Failed, Failed, Failed}, Closed},
		"five failures":             {[]Result{Failed, Failed, Failed, Failed, Failed}, Open},
		"a denial breaks the run":   {[]Result{Failed, Failed, Failed, Failed, Answered, Failed}, Closed},
		"a neutral call does not":   {[]Result{Failed, Failed, Failed, Failed, Neutral, Failed}, Open},
		"neutral calls are no fail": {[]Result{Neutral, Neutral, Neutral, Neutral, Neutral}, Closed},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, withCap(8), func(r *rig) {
				for _, result := range tc.results {
					r.take(New).Done(result)
				}
				r.expectState(New, tc.want)
			})
		})
	}
}

func TestOpenCircuitFailsFastAndAlone(t *testing.T) {
	onFakeTime(t, withCap(8), func(r *rig) {
		r.trip(Doubtful)
		r.expect(r.queue(Doubtful), ErrOpen, 0)
		r.take(New)
		otherClass := request(Doubtful)
		otherClass.Lane.Class = 1
		r.expect(begin(r.Context(), r.Gate, otherClass), nil, 0)
	})
}

func TestOpeningEmptiesTheQueue(t *testing.T) {
	onFakeTime(t, withCap(5), func(r *rig) {
		slots, queued := r.takeMany(Known, 5), r.queue(Known)
		for _, slot := range slots {
			slot.Late()
		}
		r.expect(queued, ErrOpen, 0)
	})
}

func TestHalfOpenSendsOneProbe(t *testing.T) {
	for result, want := range map[Result]State{Answered: Closed, Allowed: Closed, Failed: Open, Neutral: HalfOpen} {
		onFakeTime(t, withCap(8), func(r *rig) {
			r.trip(New)
			pass(openFor - time.Millisecond)
			r.expect(r.queue(New), ErrOpen, 0)
			pass(2 * time.Millisecond)
			probe := r.take(New)
			r.expect(r.queue(New), ErrOpen, 0)
			probe.Done(result)
			r.expectState(New, want)

			// Whatever became of the first probe, the circuit is not jammed.
			pass(openFor + time.Millisecond)
			r.take(New).Done(Answered)
			if want := []State{Open, Closed}; !slices.Equal(r.changes, want) {
				r.Errorf("changes %v, want %v", r.changes, want)
			}
		})
	}
}

func TestLateCallFailsAtOnceAndKeepsItsSlot(t *testing.T) {
	for result, want := range map[Result]State{Allowed: Closed, Answered: Open, Failed: Open} {
		onFakeTime(t, withCap(8), func(r *rig) {
			slots := r.takeMany(Known, 5)
			pass(budget)
			for _, slot := range slots {
				slot.Late()
			}
			r.expectState(Known, Open)
			if n := r.Snapshot().InUse; n != 5 {
				r.Fatalf("%d slots in use after five late calls", n)
			}
			slots[0].Done(result)
			r.expectState(Known, want)
		})
	}
}

func TestEachCallIsJudgedOnce(t *testing.T) {
	onFakeTime(t, withCap(8), func(r *rig) {
		for range 4 {
			slot := r.take(New)
			slot.Late()
			slot.Late()
			slot.Done(Failed)
			slot.Done(Failed)
		}
		neutral := r.take(New)
		neutral.Done(Neutral)
		neutral.Late()
		r.expectState(New, Closed)
	})
}

func TestOneAnswerAfterAnOutageClosesEveryCircuit(t *testing.T) {
	onFakeTime(t, withCap(8), func(r *rig) {
		r.trip(New)
		r.trip(Doubtful)
		r.take(Known).Done(Allowed)
		r.expectState(New, Closed)
		r.expectState(Doubtful, Closed)

		// Junk that fails while the others are answered is no outage.
		for range 5 {
			r.take(Doubtful).Done(Failed)
			r.take(Known).Done(Allowed)
		}
		r.expect(r.queue(Doubtful), ErrOpen, 0)
	})
}

func TestBusyKnownTrafficCannotKeepACircuitOpen(t *testing.T) {
	onFakeTime(t, withCap(4), func(r *rig) {
		r.trip(Doubtful)
		r.keepBusy(Known, 8, 20*time.Millisecond)
		pass(openFor + time.Second)
		probe := r.queue(Doubtful)
		if <-probe.done; probe.err != nil {
			r.Fatal(probe.err)
		}
		probe.slot.Done(Answered)
		r.expectState(Doubtful, Closed)
	})
}
