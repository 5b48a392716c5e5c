package callers

import (
	"slices"
	"time"
)

const (
	// few is the most sources that can share the blame for failures.
	few = 8
	// repeats is how often each must have failed, on average, for that to be no accident.
	repeats = 3
)

// suspects tells a few sources that keep failing from a webhook that fails for
// anyone. The difference is that others were answered after they began.
type suspects struct {
	// failing has the latest few+1 sources to fail, which is enough to tell "more than a few".
	failing []suspect
	// otherAnswered is when a source that is not among them last got an answer.
	otherAnswered time.Time
}

type suspect struct {
	source      uint64
	failures    int
	first, last time.Time
}

func (s *suspects) note(source uint64, failed, answered bool, now time.Time) {
	s.forget(now)
	i := slices.IndexFunc(s.failing, func(f suspect) bool { return f.source == source })
	switch {
	case answered && i < 0:
		s.otherAnswered = now
	case failed && i >= 0:
		s.failing[i].failures++
		s.failing[i].last = now
	case failed:
		s.failing = append(slices.Delete(s.failing, 0, max(0, len(s.failing)-few)), suspect{source, 1, now, now})
	}
}

func (s *suspects) forget(now time.Time) {
	s.failing = slices.DeleteFunc(s.failing, func(f suspect) bool { return now.Sub(f.last) > spans*span })
}

// blamed returns how many sources account for every recent failure, or zero.
func (s *suspects) blamed(now time.Time) int {
	s.forget(now)
	n, failures := len(s.failing), 0
	for _, f := range s.failing {
		failures += f.failures
	}
	if n == 0 || n > few || failures < repeats*n || !s.otherAnswered.After(s.failing[n-1].first) {
		return 0
	}
	return n
}
