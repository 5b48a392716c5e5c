package breaker

import (
	"container/list"
	"iter"
	"math"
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
	arrived time.Time
	// crowding is set if its source already had a call waiting. Its time-out then
	// says nothing of the wait that others can expect.
	crowding bool
	// line is nil, and decided closed, once slot or err is set.
	line    *line
	place   *list.Element
	decided chan struct{}
	slot    *Slot
	err     error
}

// line is one source's waiters, oldest first.
type line struct {
	waiters list.List
	turn    *list.Element
}

// queue has its sources take turns.
type queue struct {
	turns    list.List
	bySource map[Source]*line
	length   int

	timeouts    int
	lastTimeout time.Time
}

func (q *queue) add(w *waiter) {
	source := w.request.line()
	if w.line, w.crowding = q.bySource[source]; !w.crowding {
		w.line = new(line)
		w.line.turn = q.turns.PushBack(w.line)
		if source != 0 {
			if q.bySource == nil {
				q.bySource = map[Source]*line{}
			}
			q.bySource[source] = w.line
		}
	}
	w.place = w.line.waiters.PushBack(w)
	q.length++
}

// remove sends the source to the back if it has had its turn.
func (q *queue) remove(w *waiter, hadTurn bool) {
	w.line.waiters.Remove(w.place)
	if w.line.waiters.Len() == 0 {
		q.turns.Remove(w.line.turn)
		delete(q.bySource, w.request.line())
	} else if hadTurn {
		q.turns.MoveToBack(w.line.turn)
	}
	w.line, w.place = nil, nil
	q.length--
}

func headOf(turn *list.Element) *waiter { return turn.Value.(*line).waiters.Front().Value.(*waiter) }

// next is the waiter whose turn it is. The queue must not be empty.
func (q *queue) next(now time.Time) *waiter {
	if q.congested(now) {
		return headOf(q.turns.Back())
	}
	return headOf(q.turns.Front())
}

// inTurn yields each source's oldest waiter, in the order in which to serve them.
func (q *queue) inTurn(now time.Time) iter.Seq[*waiter] {
	return func(yield func(*waiter) bool) {
		turn, next := q.turns.Front(), (*list.Element).Next
		if q.congested(now) {
			turn, next = q.turns.Back(), (*list.Element).Prev
		}
		for turn != nil && yield(headOf(turn)) {
			turn = next(turn)
		}
	}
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

// line says whom a request takes turns as. Background calls all take them as one.
// One that is particular about its replica stands alone, so that it holds up nobody.
func (r *Request) line() Source {
	switch {
	case r.Placement != Anywhere:
		return 0
	case r.Background:
		return math.MaxUint64
	default:
		return r.Source
	}
}
