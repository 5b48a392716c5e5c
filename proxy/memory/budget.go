package memory

import (
	"errors"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// What one webhook may hold at once.
const (
	MaxRequests = 8192
	// Past MaxStrangers only known users may wait, so that a crowd on one merged
	// call cannot keep them out.
	MaxStrangers = 6144
	MaxBytes     = 64 << 20

	// A body up to SmallBody is paid for by the request count alone, so that large
	// admission reviews never crowd out tokens.
	SmallBody = 16 << 10
	// MaxCacheable bounds token and access reviews, and their replies.
	MaxCacheable = 1 << 20
)

// Each bound has its own error.
var (
	ErrAtCapacity = errors.New("too many requests or bytes are held at once")
	ErrTooLarge   = errors.New("the body is over the size limit")
)

// Budgets are one webhook's. Replies have their own: requests that fill theirs
// must still be able to finish.
type Budgets struct {
	Requests, Bodies, Replies *Budget
}

// New returns empty budgets.
func New() Budgets {
	return Budgets{NewBudget(MaxRequests), NewBudget(MaxBytes), NewBudget(MaxBytes)}
}

// Crowded reports that what room is left is kept for known users.
func (b Budgets) Crowded() bool { return b.Requests.Used() > MaxStrangers }

// Budget is a semaphore that is never waited for, and whose use can be read.
type Budget struct {
	room *semaphore.Weighted
	used atomic.Int64
}

// NewBudget returns an empty budget.
func NewBudget(size int64) *Budget { return &Budget{room: semaphore.NewWeighted(size)} }

// Take must be paired with Release if it succeeds.
func (b *Budget) Take(n int64) bool {
	if !b.room.TryAcquire(n) {
		return false
	}
	b.used.Add(n)
	return true
}

// Release gives back what Take took.
func (b *Budget) Release(n int64) {
	b.used.Add(-n)
	b.room.Release(n)
}

// Used is how much is taken now.
func (b *Budget) Used() int64 { return b.used.Load() }
