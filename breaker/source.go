package breaker

import (
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// maxFailing bounds the sources whose failures are remembered, each for recently.
	maxFailing  = 4096
	recently    = time.Minute
	demoteAfter = 3
)

// sources is what is known of those who have calls out, or whose last ones failed.
type sources struct {
	active  map[Source]*holder
	failing *simplelru.LRU[Source, strikes]
	recent  recentPair[Source]
	// demotedHeld counts the slots of demoted sources.
	demotedHeld int
}

// strikes are one source's failures in a row.
type strikes struct {
	count int
	at    time.Time
	// answered is its class's latest answer as of the first. If that has moved on by a
	// later one, the source is alone in failing.
	answered uint64
	alone    bool
}

func (s strikes) demoted() bool { return s.alone && s.count >= demoteAfter }

func newSources() sources {
	failing, _ := simplelru.NewLRU[Source, strikes](maxFailing, nil) // the only error is a size under 1
	return sources{active: map[Source]*holder{}, failing: failing}
}

func (s *sources) strikes(source Source, now time.Time) strikes {
	if found, ok := s.failing.Peek(source); ok && now.Sub(found.at) < recently {
		return found
	}
	return strikes{}
}

// strike counts a failure. A review that is repeated counts once.
func (s *sources) strike(slot *Slot, now time.Time) {
	source, answered := slot.request.Source, slot.lane.class.answered
	if source == 0 || slot.request.Repeat {
		return
	}
	found := s.strikes(source, now)
	if found.count == 0 {
		found.answered = answered
	}
	found.count, found.at, found.alone = found.count+1, now, answered != found.answered
	s.failing.Add(source, found)
}

func (s *sources) demoted(now time.Time) (n int) {
	for _, found := range s.failing.Values() {
		if found.demoted() && now.Sub(found.at) < recently {
			n++
		}
	}
	return n
}

// fair reports whether a call leaves enough to other sources and services.
func (g *Gate) fair(l *lane, req *Request, now time.Time) bool {
	if req.Background && g.background >= max(1, g.workingLimit()/2) {
		return false
	}
	source := req.Source
	if g.sources.demotedHeld >= max(1, g.settings.MaxConcurrent/2) && g.sources.strikes(source, now).demoted() {
		return false
	}
	if h := g.sources.active[source]; h != nil && !g.leavesEnough(h, l, g.sources.recent.other(source, now), now) {
		return false
	}
	return !l.class.named || g.leavesEnough(&l.class.holder, l, g.recentServices.other(l.class, now), now)
}

func (g *Gate) leavesEnough(h *holder, l *lane, others bool, now time.Time) bool {
	s := g.settings
	limit, free := g.workingLimit(), 0
	for _, r := range g.replicas {
		if r.serving() {
			free += s.most() - len(r.slots)
		}
	}
	if h.stuck() && h.stalled >= max(2, s.MaxConcurrent*g.inService()/2) {
		return free > max(1, s.MaxConcurrent/4) && now.Sub(h.sentAt) >= g.probeGap(l.class)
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
