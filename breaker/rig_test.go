package breaker

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	maxWait = 2 * time.Second
	budget  = 3 * time.Second
	openFor = 2 * time.Second
)

func withCap(n int) Settings {
	return Settings{MaxConcurrent: n, MaxQueue: 128, Failures: 5, OpenFor: openFor}
}

// rig is a gate with two classes, on fake time.
type rig struct {
	*testing.T
	*Gate
	// changes are the circuits' openings and closings, in order.
	changes []State
}

func onFakeTime(t *testing.T, settings Settings, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t}
		r.Gate = NewGate(2, settings, func(_ Lane, s State) { r.changes = append(r.changes, s) })
		test(r)
	})
}

func request(flow Flow) Request {
	return Request{Lane: Lane{Flow: flow}, MaxWait: maxWait, Budget: budget, Hold: time.Minute}
}

// ticket is a call to Acquire. Its fields may be read once done is closed.
type ticket struct {
	done   chan struct{}
	slot   *Slot
	err    error
	waited time.Duration
}

func begin(ctx context.Context, g *Gate, req Request) *ticket {
	t, began := &ticket{done: make(chan struct{})}, time.Now()
	go func() {
		t.slot, t.err = g.Acquire(ctx, req)
		t.waited = time.Since(began)
		close(t.done)
	}()
	synctest.Wait()
	return t
}

func (t *ticket) waiting() bool {
	synctest.Wait()
	select {
	case <-t.done:
		return false
	default:
		return true
	}
}

func (t *ticket) started() bool { return !t.waiting() && t.err == nil }

func (r *rig) queue(flow Flow) *ticket { return begin(r.Context(), r.Gate, request(flow)) }

// take returns a slot that must be free now.
func (r *rig) take(flow Flow) *Slot {
	r.Helper()
	t := r.queue(flow)
	if !t.started() {
		<-t.done
		r.Fatalf("a %s call did not start at once: %v after %s", flow, t.err, t.waited)
	}
	return t.slot
}

func (r *rig) takeMany(flow Flow, n int) (slots []*Slot) {
	r.Helper()
	for range n {
		slots = append(slots, r.take(flow))
	}
	return slots
}

func (r *rig) expect(t *ticket, want error, after time.Duration) {
	r.Helper()
	<-t.done
	if !errors.Is(t.err, want) || t.waited != after {
		r.Fatalf("got %v after %s, want %v after %s", t.err, t.waited, want, after)
	}
}

func (r *rig) expectState(flow Flow, want State) {
	r.Helper()
	if got := r.State(Lane{Flow: flow}); got != want {
		r.Fatalf("the %s circuit is %s, want %s", flow, got, want)
	}
}

func (r *rig) trip(flow Flow) {
	r.Helper()
	for range 5 {
		r.take(flow).Done(Failed)
	}
	r.expectState(flow, Open)
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
