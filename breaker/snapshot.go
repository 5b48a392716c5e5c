package breaker

import "time"

// Snapshot is a Gate at one instant.
type Snapshot struct {
	// Limit is MaxConcurrent, WorkingLimit what has been learnt, and GrowTo the most that
	// could be. Each is summed over the replicas, the working limit over those in service.
	Limit, WorkingLimit, GrowTo int
	InUse, Peak                 int
	// Stalled counts the slots in use whose calls have stalled, and Abandoned those
	// whose callers have all left.
	Stalled, Abandoned int
	// Demoted counts the sources that keep failing while others do not.
	Demoted int
	// Overdue is how far past its Hold the worst slot has been kept. A full gate
	// is healthy; one with a long overdue slot has leaked it.
	Overdue  time.Duration
	Lanes    []LaneSnapshot
	Replicas []ReplicaSnapshot
}

// LaneSnapshot is one lane's part of a Snapshot, summed over its services. State
// is the worst of theirs.
type LaneSnapshot struct {
	Lane
	InUse, Queued int
	State         State
}

// ReplicaSnapshot is one replica's part of a Snapshot.
type ReplicaSnapshot struct {
	// Address is empty unless SetReplicas gave some.
	Address                      string
	State                        ReplicaState
	Reason                       Reason
	WorkingLimit, InUse, Stalled int
	// Calls counts those that have ended, and Failures those that failed or were late.
	Calls, Failures uint64
}

// Snapshot takes bounded time, whatever the load.
func (g *Gate) Snapshot() Snapshot {
	g.mu.Lock()
	defer g.mu.Unlock()
	now, s := time.Now(), g.settings
	snap := Snapshot{InUse: len(g.slots), Peak: g.peak, Demoted: g.sources.demoted(now)}
	stalled := map[*replica]int{}
	for slot := range g.slots {
		if callers := slot.request.Callers; callers != nil && callers.Load() == 0 {
			snap.Abandoned++
		}
		if slot.stalled || !now.Before(slot.stallsAt) {
			snap.Stalled++
			stalled[slot.replica]++
		}
		snap.Overdue = max(snap.Overdue, now.Sub(slot.started)-slot.request.Hold)
	}
	for _, r := range g.replicas {
		if r.unlisted {
			continue
		}
		r.lapse(s.MaxConcurrent, now)
		snap.Limit, snap.GrowTo = snap.Limit+s.MaxConcurrent, snap.GrowTo+s.most()
		snap.Replicas = append(snap.Replicas, ReplicaSnapshot{r.address, r.state, r.reason, r.workingLimit(), len(r.slots), stalled[r], r.calls, r.failures})
	}
	snap.WorkingLimit = g.workingLimit()
	snap.Lanes = make([]LaneSnapshot, len(g.classes)*int(FlowCount))
	for l := range g.lanes() {
		sum := &snap.Lanes[int(l.Class)*int(FlowCount)+int(l.Flow)]
		*sum = LaneSnapshot{l.Lane, sum.InUse + l.held, sum.Queued + l.queue.length, max(sum.State, l.circuit.state())}
	}
	return snap
}

// State returns the state of one lane's circuit, its services' aside.
func (g *Gate) State(id Lane) State {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.classes[id.Class].lanes[id.Flow].circuit.state()
}
