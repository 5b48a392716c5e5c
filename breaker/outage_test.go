package breaker

import (
	"fmt"
	"sync"
	"testing"
	"time"
)

const stall = 12 * time.Second

// incident is open-loop load on a webhook that stalls on every call sent before ends.
type incident struct {
	*rig
	began, ends time.Time

	mu sync.Mutex
	// stalled are the times, since began, at which calls were sent that stalled.
	stalled []time.Duration
	// back is when each flow first had an answer again.
	back [FlowCount]time.Time
}

func replay(r *rig, outage, total time.Duration) *incident {
	in := &incident{rig: r, began: time.Now(), ends: time.Now().Add(outage)}
	var running sync.WaitGroup
	for flow, every := range [FlowCount]time.Duration{53 * time.Millisecond, 251 * time.Millisecond, 499 * time.Millisecond, 101 * time.Millisecond} {
		running.Go(func() {
			for ; time.Since(in.began) < total; time.Sleep(every) {
				running.Go(func() { in.call(Flow(flow)) })
			}
		})
	}
	running.Wait()
	return in
}

func (in *incident) call(flow Flow) {
	slot, err := in.Acquire(in.Context(), request(flow))
	if err != nil {
		return
	}
	defer slot.Done(Answered)
	in.mu.Lock()
	stalls := time.Now().Before(in.ends)
	if stalls {
		in.stalled = append(in.stalled, time.Since(in.began))
	} else if in.back[flow].IsZero() {
		in.back[flow] = time.Now()
	}
	in.mu.Unlock()
	if !stalls {
		time.Sleep(20 * time.Millisecond)
		return
	}
	time.Sleep(budget)
	slot.Late()
	time.Sleep(stall - budget)
}

// No call is late before the deadline, so a stall always takes every slot at
// first, and nothing can start until those calls end.
func TestRecoveryFromATotalStall(t *testing.T) {
	for outage := 2 * time.Second; outage < 50*time.Second; outage += 2300 * time.Millisecond {
		t.Run(fmt.Sprint(outage), func(t *testing.T) {
			onFakeTime(t, withCap(13), func(r *rig) {
				due := max(outage, stall) + 2*time.Second
				in := replay(r, outage, due+time.Second)
				for flow, back := range in.back {
					if back.IsZero() || back.Sub(in.began) > due {
						r.Errorf("%s calls were not served again by %s; calls stalled at %v", Flow(flow), due, in.stalled)
						return
					}
				}
			})
		})
	}
}

func TestProbesOfAStallArePaced(t *testing.T) {
	for _, limit := range []int{4, 8, 13, 40} {
		t.Run(fmt.Sprint("cap ", limit), func(t *testing.T) {
			onFakeTime(t, withCap(limit), func(r *rig) {
				const from, until = 3 * stall, 6 * stall
				probes := 0
				for _, at := range replay(r, until, until).stalled {
					if at >= from {
						probes++
					}
				}
				// Besides the shared pace, each flow may probe once a stall.
				fewest, most := int((until-from)/stall), int((until-from)/(openFor/2)+(until-from)/stall*time.Duration(FlowCount))
				if probes < fewest || probes > most {
					r.Errorf("%d probes in %s, want %d to %d", probes, until-from, fewest, most)
				}
			})
		})
	}
}

func TestClosedLaneRisksOneCallInAStall(t *testing.T) {
	for _, stalls := range []bool{true, false} {
		onFakeTime(t, withCap(13), func(r *rig) {
			slots := r.takeMany(Doubtful, 5)
			pass(budget)
			for _, slot := range slots {
				slot.Late()
			}
			first, second := r.take(Known), r.queue(Known)
			if !second.waiting() {
				r.Fatal("a second call started before the first was judged")
			}
			if stalls {
				first.Late()
				r.expect(second, ErrOpen, 0)
			} else {
				first.Done(Allowed)
				r.expect(second, nil, 0)
				r.takeMany(Known, 3)
			}
		})
	}
}
