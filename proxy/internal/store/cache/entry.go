package cache

import (
	"math"
	"time"

	"github.com/breakwater/breakwater/proxy/review"
)

// instant is time since the cache was made, on the monotonic clock: setting the
// wall clock back lengthens no life.
type instant = time.Duration

const (
	never   instant = math.MinInt64
	forever instant = math.MaxInt64
	// memory is how long a denial or a shed bears on a token's rank.
	memory = time.Minute
	// briefly is the longest that a Brief denial is fresh.
	briefly = time.Second
	// The bytes of an entry besides its reply: itself, its LRU node, its map slot
	// and its place in the journal.
	entryOverhead = 512
	shedOverhead  = 160
)

// Entry is a verdict as a lookup returns it.
type Entry struct {
	Answer review.Answer
	// Rules tells which refuse rules the token was checked against.
	Rules uint64
	// Unbelieved marks a late denial, which is answered as a failure.
	Unbelieved bool
	// Brief marks a denial that is fresh for a second at most.
	Brief bool
	// Origin is where an allow came from.
	Origin Origin
	// Age is the time since an allow's call was sent. Fresh leaves it zero.
	Age time.Duration
}

// Origin is where an allow came from. Only one from this process is ever fresh.
type Origin uint8

// The origins.
const (
	FromProcess Origin = iota
	FromDisk
	FromPeer
)

func (o Origin) String() string { return [...]string{"process", "disk", "peer"}[o] }

// Owner is what purges find entries by.
type Owner struct {
	Token, User Key
	// Under is the secret behind these two, and behind the entry's key.
	Under SecretID
}

// Suspicion is the webhook's history as it stood at the unbelieved denials of an allow.
type Suspicion struct {
	// FirstAllows is its count of allows at the first denial, and Allows at the
	// first since it last cast doubt on another token.
	FirstAllows, Allows uint64
	// Doubts is its count of such denials at the last one, which came At.
	Doubts     uint64
	At         time.Time
	SingledOut bool
}

type stored struct {
	Entry
	owner Owner
	// at is when an allow's call was sent, or a denial came.
	at, freshUntil, staleUntil instant
	// keep is the share of allowTTL that is left after jitter.
	keep float64
	// ceiling is the token's own end, which no reload moves. expiry is the same in
	// Unix seconds, or zero: that copy catches a wall clock that jumps forward.
	ceiling   instant
	expiry    int64
	suspicion Suspicion
	// unsure is Mark.Unsure.
	unsure bool
	// serial is the allow's place in the journal, and vetted the count of doubts
	// when it was last refiled.
	serial, vetted uint64
}

func (s *stored) size() int { return entryOverhead + len(s.Answer.Body) }

func (s *stored) aged(now instant) Entry {
	entry := s.Entry
	entry.Age = now - s.at
	return entry
}

func (s *stored) usable(now instant) bool { return now < max(s.freshUntil, s.staleUntil) }

func (s *stored) expired(now time.Time) bool { return s.expiry != 0 && now.Unix() >= s.expiry }

// extend adds stale time to an allow that has not run out.
func (s *stored) extend(by time.Duration, now instant) {
	if s.usable(now) {
		s.staleUntil = min(max(s.freshUntil, s.staleUntil)+by, s.ceiling)
	}
}

// limit shortens an allow's life to what settings permit.
func (s *stored) limit(settings Settings) {
	s.freshUntil = min(s.freshUntil, s.at+time.Duration(float64(settings.AllowTTL)*s.keep))
	s.staleUntil = min(s.staleUntil, s.at+settings.AllowTTL+settings.StaleFor)
	if settings.StaleFor == 0 {
		s.staleUntil = never
	}
}

// shed is when a token was last turned away without a verdict.
type shed instant

func (shed) size() int { return shedOverhead }

func (s shed) usable(now instant) bool { return now < instant(s)+memory }
