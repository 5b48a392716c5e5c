package breaker

import (
	"cmp"
	"slices"
	"time"
)

// lapseEvery is how often a working limit that is not used is halved.
const lapseEvery = 30 * time.Second

// room is one replica's slots and its working limit.
type room struct {
	ceiling ceiling
	slots   map[*Slot]struct{}
	limit   int
	// stalled counts the slots whose calls have stalled, and harmless those of them
	// that are known to block nobody.
	stalled, harmless int
	// unearned counts the slots of lanes that earned nothing as the call began.
	unearned int
	// lastPrompt is the number of the latest call that had a prompt answer.
	lastPrompt uint64
	// busiest is the most slots that have counted at once since the limit last lapsed.
	busiest int
	lapsed  time.Time
}

// counted is the number of slots that count against the working limit.
func (r *room) counted() int { return len(r.slots) - r.harmless }

// span is how many calls say whether a lane is prompt. The more stalls a replica has
// shown that it can carry, the less a run of bad luck means.
func (r *room) span() int { return minSpan + 2*r.harmless }

func (r *room) resize(s Settings) {
	r.ceiling.resize(s.most(), len(r.slots))
	r.limit = s.MaxConcurrent
}

// hasRoom reports whether a call may start within the working limit. An owed flow
// may go above its own part of that.
func (g *Gate) hasRoom(r *replica, l *lane, req *Request, owed bool) bool {
	s := g.settings
	reserved := 0
	if s.Reserve && !req.Reserved {
		reserved = 1
	}
	under := func(headroom int) bool {
		return r.counted() < max(1, r.workingLimit()-headroom-reserved) && r.load() < max(1, s.most()-headroom-reserved)
	}
	if !under(0) || s.grows() && !l.earns() && r.heldWithoutEarning(l) >= s.share(l.Flow) {
		return false
	}
	headroom := s.headroom(l.Flow)
	if l.earns() && l.stalled == 0 && r.unearned == 0 {
		headroom = min(headroom, 1)
	}
	if under(headroom) || !owed {
		return under(headroom)
	}
	// The lower flows together stay within a share even so: a call that stalls on
	// borrowed time must not hold a slot that is kept for known or returning users.
	lower, own := 0, 0
	for slot := range r.slots {
		if flow := slot.lane.Flow; flow != Known && (!slot.harmless || !s.grows()) {
			if lower++; flow == l.Flow {
				own++
			}
		}
	}
	return lower < max(1, r.limit-headroom-reserved) || own == 0 && lower < max(1, r.limit-s.headroom(New)-reserved)
}

// heldWithoutEarning counts the slots that a lane's share must cover: its own, and
// below Known those of its neighbours that earn nothing either. Harmless ones
// count only where stalling is the rule.
func (r *replica) heldWithoutEarning(l *lane) (n int) {
	for slot := range r.slots {
		other := slot.lane
		shares := other == l || other.class == l.class && l.Flow != Known && other.Flow != Known && !other.earns()
		if shares && (!slot.harmless || !other.record.prompt.mostly() || other.Flow == Doubtful) {
			n++
		}
	}
	return n
}

// mayLookBeyond reports whether a closed lane that has no room is due a probe.
func (g *Gate) mayLookBeyond(l *lane, now time.Time) bool {
	if l.held > l.stalled {
		return false
	}
	return l.trusted || now.Sub(l.sentAt) >= g.probeGap(l.class) && !now.Before(l.class.outage.nextProbe)
}

// hasRoomBeyond reports whether a probe may go above the working limit, which
// stalled calls would otherwise hold for as long as they last.
func (g *Gate) hasRoomBeyond(r *replica, l *lane) bool {
	s := g.settings
	return s.grows() && l.Flow != Doubtful && r.stalled > 0 && r.load() < s.most()-s.headroom(l.Flow)
}

// findStalls marks the calls that have stalled since it last looked.
func (g *Gate) findStalls(now time.Time) {
	if len(g.slots) == 0 || now.Before(g.nextStall) {
		return
	}
	var stalled []*Slot
	g.nextStall = now.Add(coldStall)
	for slot := range g.slots {
		switch {
		case slot.stalled:
		case !now.Before(slot.stallsAt):
			stalled = append(stalled, slot)
		case slot.stallsAt.Before(g.nextStall):
			g.nextStall = slot.stallsAt
		}
	}
	slices.SortFunc(stalled, func(a, b *Slot) int { return cmp.Compare(a.number, b.number) })
	for _, slot := range stalled {
		g.stall(slot, now)
	}
}

func (g *Gate) stall(slot *Slot, now time.Time) {
	l, r := slot.lane, slot.replica
	slot.stalled = true
	r.stalled++
	for _, h := range slot.holders {
		h.stalled++
		h.lastStalled = max(h.lastStalled, slot.number)
	}
	if slot.harmless = r.lastPrompt > slot.number; slot.harmless {
		r.harmless++
	} else {
		r.limit -= (r.limit - g.settings.MaxConcurrent + 1) / 2
		// Junk stalls wherever it is sent.
		if slot.stallIsRare {
			g.troubled(slot, ReasonStalls, now)
		}
	}
	l.record.prompt.add(false, r.span())
	switch {
	case !slot.probe:
	case l.class.outage.total(g.settings):
		// That is no news. The circuit stays half-open, and the outage paces its probes.
		g.judge(slot, errExcluded, now)
	default:
		g.judge(slot, g.blame(slot, now), now)
	}
}

// learn moves the working limit on an answer that came in time.
func (g *Gate) learn(slot *Slot, denial bool, now time.Time) {
	l, r, took := slot.lane, slot.replica, now.Sub(slot.started)
	l.record.useful.add(!denial, minSpan)
	if !denial {
		l.record.learn(took, slot.underLoad)
		l.record.answeredAt = now
	}
	// The answer may have moved the mark that it had passed.
	if took < l.record.stallAfter() {
		l.record.prompt.add(true, r.span())
		l.trusted = true
		r.provePrompt(slot.number)
		g.makeRoom(r)
	}
	switch {
	case denial:
	case slot.underLoad && l.record.queued(took):
		r.limit = max(r.limit-1, g.settings.MaxConcurrent)
	case l.record.unhurried(took) && l.earns() && l.queue.length > 0 && r.counted()+1 >= r.limit/2:
		r.limit = min(r.limit+1, g.settings.most())
	}
}

// provePrompt takes a prompt answer as proof that the calls which had stalled
// before its own was sent block nobody.
func (r *room) provePrompt(number uint64) {
	r.lastPrompt = max(r.lastPrompt, number)
	if r.stalled == r.harmless {
		return
	}
	for slot := range r.slots {
		if slot.stalled && !slot.harmless && slot.number < number {
			slot.harmless = true
			r.harmless++
		}
	}
}

// lapse takes back what has been learnt and not used.
func (r *room) lapse(least int, now time.Time) {
	if periods := now.Sub(r.lapsed) / lapseEvery; periods > 0 {
		r.limit = max(least, min(r.limit, max(r.limit>>min(periods, 16), 2*r.busiest>>min(periods-1, 16))))
		r.busiest, r.lapsed = r.counted(), now
	}
}
