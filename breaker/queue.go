package breaker

import (
	"container/list"
	"time"
)

// A shed reaches a person as a 401, so a burst is worth waiting out. A queue
// that keeps timing out is no burst: waiting only delays the same 401, and the
// newest caller is the one with time left to use a slot.
const (
	congestedAfter = 3 // time-outs, each within congestedFor of the last
	congestedFor   = 2 * time.Second
	congestedWait  = 50 * time.Millisecond
)

type waiter struct {
	request Request
	lane    *lane
	// place is nil, and settled closed, once slot or err is set.
	place   *list.Element
	settled chan struct{}
	slot    *Slot
	err     error
}

type queue struct {
	waiters     list.List
	timeouts    int
	lastTimeout time.Time
}

func (q *queue) timedOut(now time.Time) {
	if now.Sub(q.lastTimeout) >= congestedFor {
		q.timeouts = 0
	}
	q.timeouts++
	q.lastTimeout = now
}

func (q *queue) congested(now time.Time) bool {
	return q.timeouts >= congestedAfter && now.Sub(q.lastTimeout) < congestedFor
}

// patience is how long a caller that arrives now waits for a slot.
func (q *queue) patience(now time.Time, maxWait time.Duration) time.Duration {
	if q.congested(now) {
		return min(maxWait, congestedWait)
	}
	return maxWait
}

// next is the waiter to serve. The queue must not be empty.
func (q *queue) next(now time.Time) *waiter {
	place := q.waiters.Front()
	if q.congested(now) {
		place = q.waiters.Back()
	}
	return place.Value.(*waiter)
}
