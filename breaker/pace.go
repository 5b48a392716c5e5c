package breaker

import "time"

// pace spaces calls out: for MaxPerSecond, and while the webhook answers 429, since a
// quota on their rate can be passed with a single slot.
type pace struct {
	// turnAt is when the latest call had its turn.
	turnAt time.Time
	// backoff is the gap that 429s call for. It holds steady at one 429 in three.
	backoff time.Duration
	// widened is the number of the last call that was sent before that gap last grew.
	widened uint64
}

// gap is the least time between two calls' turns.
func (s *state) gap() time.Duration { return max(s.backoff, s.setGap()) }

func (s *Settings) setGap() time.Duration {
	if s.MaxPerSecond == 0 {
		return 0
	}
	return time.Duration(float64(time.Second) / s.MaxPerSecond)
}

// takeTurn lets calls make up for a timer that fired late, by a tick at most.
func (s *state) takeTurn(now time.Time) {
	late := min(now.Sub(s.turnAt), tick) - s.gap()
	s.turnAt = now.Add(-max(0, late))
}

// rateWait estimates how long MaxPerSecond would hold up a new call. Turns are handed
// out by rank as they come due, never reserved, so a flood cannot book them ahead.
func (s *state) rateWait(flow Flow, now time.Time) time.Duration {
	wait := max(0, s.turnAt.Add(s.setGap()).Sub(now))
	for _, n := range s.waiting[:flow+1] {
		wait += time.Duration(n) * s.setGap()
	}
	return wait
}

func (s *state) backOff(slot *Slot, result Result) {
	switch {
	case result == Throttled && slot.number > s.widened && s.has("throttle"):
		s.backoff, s.widened = min(max(s.backoff*3/2, 2*jitter), time.Second), s.started
	case result == Answered, result == Denied:
		s.backoff = (s.backoff * 4 / 5).Truncate(time.Millisecond)
	}
}
