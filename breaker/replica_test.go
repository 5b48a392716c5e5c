package breaker

import (
	"cmp"
	"testing"
)

// serve makes n calls one after another, and counts them by replica.
func (r *rig) serve(n int, results map[string]Result) map[string]int {
	calls := map[string]int{}
	for range n {
		req := request(Known)
		req.Repeatable = true
		slot := begin(r.Context(), r.Gate, req).slot
		calls[slot.Replica()]++
		slot.Done(cmp.Or(results[slot.Replica()], Allowed))
	}
	return calls
}

func (r *rig) expectReplicas(want ...ReplicaState) {
	r.Helper()
	for i, replica := range r.Snapshot().Replicas {
		if replica.State != want[i] {
			r.Fatalf("%s is %s, want %s", replica.Address, replica.State, want[i])
		}
	}
}

func TestReplicaIsLeftOutProbedAndEasedIn(t *testing.T) {
	onFakeTime(t, growing(), func(r *rig) {
		r.SetReplicas([]string{"a", "b"})
		if calls := r.serve(100, map[string]Result{"b": Failed}); calls["b"] != maxTrouble {
			r.Errorf("calls: %v", calls)
		}
		r.expectReplicas(InService, LeftOut)
		pass(openFor)
		if calls := r.serve(10, map[string]Result{"b": Denied}); calls["b"] != 1 {
			r.Errorf("calls after openFor: %v", calls)
		}
		r.expectReplicas(InService, LeftOut)
		pass(openFor)
		r.serve(1, nil)
		r.expectReplicas(InService, EasingIn)
		r.serve(40, nil)
		r.expectReplicas(InService, InService)
	})
}

func TestLastReplicaIsNeverLeftOut(t *testing.T) {
	onFakeTime(t, growing(), func(r *rig) {
		r.SetReplicas([]string{"a", "b"})
		r.serve(10, map[string]Result{"b": Unreachable})
		r.serve(50, map[string]Result{"a": Unreachable, "b": Unreachable})
		r.expectReplicas(InService, LeftOut)
		r.SetReplicas([]string{"b"})
		r.expectReplicas(InService)
	})
}

func TestReplicaThatComesBackToTheListKeepsItsSlots(t *testing.T) {
	onFakeTime(t, withCap(2), func(r *rig) {
		r.SetReplicas([]string{"a"})
		r.takeMany(Known, 2)
		r.SetReplicas([]string{"b"})
		r.SetReplicas([]string{"a"})
		r.expect(r.queue(Known), ErrQueueTimeout, maxWait)
	})
}
