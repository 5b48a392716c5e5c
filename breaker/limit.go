package breaker

import (
	"slices"
	"time"
)

// limit is how many calls one replica may have out, not counting those overtaken.
type limit struct {
	value float64
	// quiet is each class's latency when the replica has no backlog.
	quiet []latency
	// backlog is set from a shrinking to the next growth.
	backlog bool
	// reported and reportedAt are the value that the log last heard of.
	reported   int
	reportedAt time.Time
}

// learn moves a replica's limit for a call that has ended. ahead is how many calls
// that were sent before it are still out.
func (s *state) learn(slot *Slot, result Result, ahead int, now time.Time) {
	r, took := slot.replica, now.Sub(slot.sent)
	quiet, timely := &r.quiet[slot.Lane.Class], took < Silence
	// Beside a few others, a backlog is short enough to be ignored. But if the answer
	// is late and overtook nobody, one worker may be taking those few in turn.
	serial := !timely && ahead == 0 && slot.beside > 1
	if result == Answered && slot.beside < s.Start && (!serial || took > 2*time.Duration(slot.beside)*quiet.usual()) {
		quiet.add(took, 4)
	}

	answered := result == Answered || result == Denied && (timely || took < 2*quiet.usual())
	least, slack := s.Start, quiet.usual()+jitter
	if serial {
		least, slack = s.Least, quiet.usual()/3
	}
	brisk := (quiet.samples == 0 || took < quiet.usual()+slack) && s.has("brisk")
	switch {
	case result == Throttled && s.has("throttle"):
		s.setLimit(r, r.value-1, "the webhook answers 429", now)
	case slot.Lane.Flow == Doubtful, result == Neutral:
	case !s.anyWaiting() && s.has("lapse"):
		s.setLimit(r, max(float64(s.Start), min(r.value, float64(2*(len(r.out)+1)))), "no review is waiting", now)
	case answered && brisk:
		// An answer speaks only of the limit that its call was sent under: one that is as
		// fast as ever lets that double, and a slower one less. The calls that it
		// passed show that the webhook has that many workers.
		headway := float64(quiet.usual()+slack) / float64(took+1)
		s.setLimit(r, max(r.value, min(max(r.value+1, float64(ahead)), slot.limit*headway)), "reviews are waiting, and answers show no backlog", now)
		r.backlog = false
	case !brisk && s.has("shrink"):
		s.setLimit(r, max(r.value-0.5, min(r.value, float64(least))), "answers show a backlog at the webhook", now)
		r.backlog = true
	}
}

func (s *state) setLimit(r *replica, value float64, why string, now time.Time) {
	r.value = min(max(value, float64(s.Least)), float64(s.Most))
	to := int(r.value)
	if (to >= 2*r.reported || 2*to <= r.reported) && now.Sub(r.reportedAt) >= reportEvery {
		s.report(Change{Why: why, Replica: r.address, From: r.reported, To: to})
		r.reported, r.reportedAt = to, now
	}
}

// reportEvery bounds the log lines about one replica's limit.
const reportEvery = 5 * time.Second

// hasRoom reports whether a call may go to a replica. One that is beyond the limit
// needs room only under the ceiling.
func (s *state) hasRoom(r *replica, req *Request, beyond bool) bool {
	var counted, lower, lowerCounted, junk int
	for _, slot := range r.out {
		counts := !slot.overtaken || !s.has("overtake")
		counted += one(counts)
		lower += one(slot.Lane.Flow != Known)
		lowerCounted += one(slot.Lane.Flow != Known && counts)
		junk += one(s.junk(slot.Lane))
	}
	most, kept := s.Most-one(s.Reserve && !req.Reserved), s.keptFrom(req.Lane, junk > 0)
	under := func(n, bound int) bool { return n < max(1, bound) }
	switch {
	case !under(s.load(r), most), kept > 0 && !under(lower, most-kept):
		return false
	case s.junk(req.Lane) && !under(junk, s.Start-kept) && s.has("junk"):
		return false
	default:
		return beyond || under(counted, r.workingLimit()) && (kept == 0 || under(lowerCounted, r.workingLimit()-kept))
	}
}

// junk reports a lane whose calls stay within a fixed share, overtaken or not.
func (s *state) junk(lane Lane) bool {
	return lane.Flow == Doubtful || lane.Flow.stranger() && s.classes[lane.Class].crowded
}

// keptFrom is how many slots a lane leaves to those above it: one on a good day, and
// a tenth for each rank where there is junk. So too under a cap until the first answer,
// which may hang on a review of the webhook's own token.
func (s *state) keptFrom(lane Lane, besideJunk bool) int {
	c := &s.classes[lane.Class]
	if besideJunk || lane.Flow == Doubtful || c.flooded || c.samples == 0 && s.Start == s.Most {
		return int(lane.Flow) * max(1, s.Start/10)
	}
	return min(int(lane.Flow), 1)
}

// mayLook reports that nothing has moved at a replica for a while. Its calls may be
// blocking nobody, and only one more can show that.
func (s *state) mayLook(r *replica, c *class, now time.Time) bool {
	return now.Sub(r.movedAt) >= max(s.OpenFor, c.usual()*3/2) && s.has("look")
}

// hangUp ends the oldest call that blocks nobody and that nobody waits for, once such
// calls are about to fill the ceiling. Each answer pays for one, so an outage pays for none.
func (s *state) hangUp(r *replica) {
	if !s.MayHangUp || len(r.out) < s.Most-s.Most/4 || !s.has("hang-up") {
		return
	}
	if i := slices.IndexFunc(r.out, func(slot *Slot) bool { return slot.overtaken && slot.late && slot.unwanted() && slot.end != nil }); i >= 0 {
		r.out[i].end()
		r.out[i].end = nil
	}
}

func (r *replica) workingLimit() int {
	if r.state == EasingIn {
		return min(r.eased, int(r.value))
	}
	return int(r.value)
}

func one(yes bool) int {
	if yes {
		return 1
	}
	return 0
}
