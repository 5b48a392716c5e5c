package breaker

import (
	"fmt"
	"testing"
	"time"
)

func (r *rig) queueFrom(source Source) *ticket {
	req := request(Known)
	req.Source = source
	return begin(r.Context(), r.Gate, req)
}

func TestSourcesTakeTurns(t *testing.T) {
	onFakeTime(t, withCap(1), func(r *rig) {
		held := r.take(Known)
		first, second, other := r.queueFrom(1), r.queueFrom(1), r.queueFrom(2)
		for i, next := range []*ticket{first, other, second} {
			if held.Done(Answered); !next.started() {
				r.Fatalf("turn %d went to another", i)
			}
			held = next.slot
		}
	})
}

func TestOneSourceOpensNoCircuitAndIsDemotedButNotBlocked(t *testing.T) {
	onFakeTime(t, withCap(8), func(r *rig) {
		for range 20 {
			r.queueFrom(1).slot.Done(Failed)
		}
		if r.expectState(Known, Closed); r.Snapshot().Demoted != 0 {
			r.Error("a source was demoted though nobody else was answered")
		}
		r.queueFrom(2).slot.Done(Answered)
		r.queueFrom(1).slot.Done(Failed)
		started := 0
		for range 8 {
			if r.queueFrom(1).started() {
				started++
			}
		}
		if started != 4 || r.Snapshot().Demoted != 1 {
			r.Errorf("%d of its calls started, with %d sources demoted", started, r.Snapshot().Demoted)
		}
	})
}

func TestSourceThatKeepsFailingYieldsTheProbe(t *testing.T) {
	onFakeTime(t, withCap(8), func(r *rig) {
		for _, source := range []Source{1, 1, 2, 3, 4, 5} {
			r.queueFrom(source).slot.Done(Failed)
		}
		pass(openFor + time.Millisecond)
		r.expect(r.queueFrom(1), ErrOpen, 0)
		r.expect(r.queueFrom(6), nil, 0)
	})
}

func TestAnswersRefillTheRetryBudget(t *testing.T) {
	onFakeTime(t, withCap(8), func(r *rig) {
		take := func() (n int) {
			for r.TakeRetry(1) {
				n++
			}
			return n
		}
		full := take()
		r.take(Known).Done(Failed)
		pass(blip)
		worthWaiting := r.MayRetry(1)
		r.take(Known).Done(Answered)
		if refilled := take(); full != minRetries || worthWaiting || refilled != 1 {
			r.Errorf("%d retries, then %d after one answer; worth waiting in the outage: %t", full, refilled, worthWaiting)
		}
	})
}

func TestServicesAreBounded(t *testing.T) {
	onFakeTime(t, withCap(8), func(r *rig) {
		for i := range 10 * maxServices {
			req := request(Known)
			req.Service, req.Source = fmt.Sprint("/", i), Source(i+1)
			begin(r.Context(), r.Gate, req).slot.Done(Answered)
		}
		if len(r.services) > maxServices || len(r.sources.active) != 0 {
			r.Errorf("%d services and %d sources are held", len(r.services), len(r.sources.active))
		}
	})
}
