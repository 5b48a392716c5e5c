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
	// allDemoted is what the demoted sources hold together.
	allDemoted holder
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
