package breaker

import "time"

// Snapshot is a Gate at one instant.
type Snapshot struct {
	Limit, InUse, Peak int
	// Abandoned counts the slots in use whose callers have all left.
	Abandoned int
	// Overdue is how far past its Hold the worst slot has been kept. A full gate
	// is healthy; one with a long overdue slot has leaked it.
	Overdue time.Duration
	Lanes   []LaneSnapshot
}

// LaneSnapshot is one lane's part of a Snapshot.
type LaneSnapshot struct {
	Lane
	InUse, Queued int
	State         State
}

// Snapshot takes time in proportion to the cap, whatever the load.
func (g *Gate) Snapshot() Snapshot {
	g.mu.Lock()
	defer g.mu.Unlock()
	snap := Snapshot{Limit: g.settings.MaxConcurrent, InUse: len(g.slots), Peak: g.peak}
	now := time.Now()
	for slot := range g.slots {
		if callers := slot.request.Callers; callers != nil && callers.Load() == 0 {
			snap.Abandoned++
		}
		snap.Overdue = max(snap.Overdue, now.Sub(slot.started)-slot.request.Hold)
	}
	for _, c := range g.classes {
		for _, l := range c.lanes {
			snap.Lanes = append(snap.Lanes, LaneSnapshot{l.Lane, l.inUse, l.waiters.Len(), l.state()})
		}
	}
	return snap
}

// State returns the state of one lane's circuit.
func (g *Gate) State(id Lane) State {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.lane(id).state()
}
