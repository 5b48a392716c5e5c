package breaker

import "time"

// Snapshot is a Gate at one instant.
type Snapshot struct {
	Slots
	// Flooded is set while most of some class's new tokens hang, or are denied late.
	Flooded bool
	// Backlog is set while a replica's answers show that calls wait inside it.
	Backlog bool
	// Overdue is how far past its Hold the worst slot has been kept. A full gate
	// is healthy; one with a long overdue slot has leaked it.
	Overdue  time.Duration
	Lanes    []LaneSnapshot
	Replicas []ReplicaSnapshot
}

// Slots is the use of the limit, by the names that /status and the metrics have.
type Slots struct {
	// Limit is Settings.Start, WorkingLimit what has been learnt, and GrowTo Settings.Most.
	// Each is summed over the replicas, the working limit over those in service.
	Limit        int `json:"limit"`
	WorkingLimit int `json:"workingLimit"`
	GrowTo       int `json:"growTo"`
	InUse        int `json:"inUse"`
	// Stalled counts the slots whose calls are slow, and Abandoned those whose callers have all left.
	Stalled   int `json:"stalled"`
	Abandoned int `json:"abandoned"`
	// Demoted counts the sources whose calls are late while later ones are answered.
	Demoted int `json:"demoted"`
	// Peak is the most that have been in use at once.
	Peak int `json:"peak"`
}

// LaneSnapshot is one lane's part of a Snapshot. State is the worst of its class's circuits.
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
	s, now := &g.state, time.Now()
	snap := Snapshot{Slots: Slots{InUse: len(s.out), Peak: s.peak}}
	lane := func(id Lane) *LaneSnapshot { return &snap.Lanes[int(id.Class)*int(FlowCount)+int(id.Flow)] }
	states := make([]State, len(s.classes))
	for key, svc := range s.services {
		states[key.class] = max(states[key.class], svc.state())
	}
	for id := range s.classes {
		c := &s.classes[id]
		snap.Flooded = snap.Flooded || c.flooded
		for flow := range FlowCount {
			snap.Lanes = append(snap.Lanes, LaneSnapshot{Lane: Lane{Class(id), flow}, Queued: c.queued[flow], State: states[id]})
		}
	}
	demoted := map[Source]struct{}{}
	for _, slot := range s.out {
		lane(slot.Lane).InUse++
		snap.Abandoned += one(slot.unwanted())
		snap.Overdue = max(snap.Overdue, now.Sub(slot.sent)-slot.Hold)
		if slot.late && slot.overtaken {
			demoted[slot.Source] = struct{}{}
		}
	}
	for _, r := range s.replicas {
		slow := count(r.out, func(slot *Slot) bool { return slot.slow })
		snap.Stalled += slow
		if r.unlisted {
			continue
		}
		snap.Limit, snap.GrowTo = snap.Limit+s.Start, snap.GrowTo+s.Most
		snap.WorkingLimit += r.workingLimit() * one(r.serving())
		snap.Backlog = snap.Backlog || r.backlog && s.anyWaiting()
		snap.Replicas = append(snap.Replicas, ReplicaSnapshot{r.address, r.state, r.reason, r.workingLimit(), len(r.out), slow, r.calls, r.failures})
	}
	snap.Demoted = len(demoted)
	return snap
}
