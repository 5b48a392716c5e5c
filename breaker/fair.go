package breaker

import "time"

// fairToServices reports whether one more call of the lane leaves enough to other services.
func (g *Gate) fairToServices(l *lane, now time.Time) bool {
	return !l.class.named || g.leavesEnough(&l.class.holder, l, g.recentServices.other(l.class, now), now)
}

// fairToSources reports whether a call leaves enough to other sources.
func (g *Gate) fairToSources(l *lane, req *Request, now time.Time) bool {
	source := req.Source
	if req.Background && !g.withinHalf(&g.background, g.workingLimit()) ||
		g.sources.strikes(source, now).demoted() && !g.withinHalf(&g.sources.allDemoted, g.settings.MaxConcurrent) {
		return false
	}
	h := g.sources.active[source]
	return h == nil || g.leavesEnough(h, l, g.sources.recent.other(source, now), now)
}

// withinHalf reports whether a group that shares half of a limit may start a call.
// While slots are spare its stalled calls do not count, or a few would shut it out.
func (g *Gate) withinHalf(group *holder, limit int) bool {
	half := max(1, limit/2)
	return group.held < half || group.held-group.stalled < half && g.slotsAreSpare()
}

// slotsAreSpare reports that over a quarter of MaxConcurrent could still be started.
func (g *Gate) slotsAreSpare() bool {
	free := 0
	for _, r := range g.replicas {
		if r.serving() {
			free += g.settings.most() - r.load()
		}
	}
	return free > max(1, g.settings.MaxConcurrent/4)
}

func (g *Gate) leavesEnough(h *holder, l *lane, others bool, now time.Time) bool {
	s, limit := g.settings, g.workingLimit()
	if h.stuck() && h.stalled >= max(2, s.MaxConcurrent*g.inService()/2) {
		return g.slotsAreSpare() && now.Sub(h.sentAt) >= g.probeGap(l.class)
	}
	held := h.held
	if s.grows() {
		held -= h.stalled
	}
	return !others || held == 0 || held < limit-max(1, limit/4)
}

// recentPair remembers the last two to be seen, which is enough to say whether
// anyone has company.
type recentPair[T comparable] struct {
	last            T
	lastAt, otherAt time.Time
}

func (p *recentPair[T]) see(who T, now time.Time) {
	if who != p.last {
		p.last, p.otherAt = who, p.lastAt
	}
	p.lastAt = now
}

func (p *recentPair[T]) other(than T, now time.Time) bool {
	if than == p.last {
		return now.Sub(p.otherAt) < recently
	}
	return now.Sub(p.lastAt) < recently
}
