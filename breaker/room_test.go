package breaker

import (
	"errors"
	"sync"
	"testing"
	"time"
)

func growing() Settings {
	s := withCap(8)
	s.GrowTo, s.MaxQueue, s.ForgiveErrors = 256, 8192, true
	return s
}

// burst sends n calls at once to a webhook with so many workers, and returns the
// most that it had at once.
func (r *rig) burst(flow Flow, n, workers int, latency time.Duration, result Result) int {
	busy := make(chan struct{}, workers)
	var calls sync.WaitGroup
	for range n {
		calls.Go(func() {
			if slot, err := r.Acquire(r.Context(), request(flow)); err == nil {
				busy <- struct{}{}
				time.Sleep(latency)
				<-busy
				slot.Done(result)
			}
		})
	}
	calls.Wait()
	return r.Snapshot().Peak
}

func TestWhatEarnsRoom(t *testing.T) {
	for name, tc := range map[string]struct {
		flow        Flow
		workers     int
		result      Result
		least, most int
	}{
		"prompt answers":                      {New, 1000, Allowed, 250, 256},
		"answers that queue at the webhook":   {New, 13, Allowed, 13, 52},
		"denials of tokens":                   {New, 1000, Denied, 6, 6},
		"errors":                              {New, 1000, Failed, 6, 6},
		"prompt answers to the doubtful flow": {Doubtful, 1000, Allowed, 5, 5},
	} {
		onFakeTime(t, growing(), func(r *rig) {
			if peak := r.burst(tc.flow, 1000, tc.workers, 20*time.Millisecond, tc.result); peak < tc.least || peak > tc.most {
				r.Errorf("%s: %d calls at once, want %d to %d", name, peak, tc.least, tc.most)
			}
		})
	}
}

func TestLearntRoomIsGivenBack(t *testing.T) {
	for name, event := range map[string]func(*rig){
		"when unused": func(*rig) { pass(5 * time.Minute) },
		"when calls stall": func(r *rig) {
			r.takeMany(Known, 8)
			pass(budget)
			r.queue(Doubtful)
		},
	} {
		onFakeTime(t, growing(), func(r *rig) {
			r.burst(Known, 1000, 1000, 20*time.Millisecond, Allowed)
			learnt := r.Snapshot().WorkingLimit
			if event(r); learnt < 200 || r.Snapshot().WorkingLimit != 8 {
				r.Errorf("%s: the limit went from %d to %d", name, learnt, r.Snapshot().WorkingLimit)
			}
		})
	}
}

func TestStalledCallsAreProbedPastOnlyWhereTheLimitMayGrow(t *testing.T) {
	for settings, want := range map[Settings]error{growing(): nil, withCap(8): ErrQueueTimeout} {
		onFakeTime(t, settings, func(r *rig) {
			r.takeMany(Known, 8)
			probe := r.queue(Known)
			if <-probe.done; !errors.Is(probe.err, want) {
				r.Fatalf("got %v after %s, want %v", probe.err, probe.waited, want)
			}
			if want != nil {
				return
			}
			// Its prompt answer shows that the eight block nobody.
			probe.slot.Done(Allowed)
			for range 5 {
				r.take(Known).Done(Allowed)
			}
			r.takeMany(Known, 8)
		})
	}
}
