package breaker

import (
	"container/list"
	"iter"
	"math"
	"time"
)

// waiter is a request in a queue.
type waiter struct {
	Request
	arrived time.Time
	queue   *queue
	// line is nil, and decided closed, once slot or err is set.
	line            *line
	inLine, inQueue *list.Element
	decided         chan struct{}
	slot            *Slot
	err             error
}

// line is one source's waiters, oldest first.
type line struct {
	waiters list.List
	turn    *list.Element
}

// queue has its sources take turns.
type queue struct {
	// all is every waiter, oldest first.
	all, turns list.List
	bySource   map[Source]*line
	// served is the number of its latest call, and passes how many other queues' calls
	// have gone since, while it waited.
	served uint64
	passes int
}

func (q *queue) add(w *waiter) {
	source := w.lineKey()
	w.line = q.bySource[source]
	if w.line == nil {
		w.line = new(line)
		w.line.turn = q.turns.PushBack(w.line)
	}
	if source != 0 {
		if q.bySource == nil {
			q.bySource = map[Source]*line{}
		}
		q.bySource[source] = w.line
	}
	w.inLine, w.inQueue = w.line.waiters.PushBack(w), q.all.PushBack(w)
}

func (q *queue) remove(w *waiter) {
	q.all.Remove(w.inQueue)
	w.line.waiters.Remove(w.inLine)
	if w.line.waiters.Len() == 0 {
		q.turns.Remove(w.line.turn)
		delete(q.bySource, w.lineKey())
	}
	w.line = nil
}

// oldest is the waiter that has waited longest. The queue must not be empty.
func (q *queue) oldest() *waiter { return q.all.Front().Value.(*waiter) }

// inTurn yields each source's oldest waiter in turn, or else the newest of all first.
func (q *queue) inTurn(newestFirst bool) iter.Seq[*waiter] {
	first, next := (*list.List).Front, (*list.Element).Next
	if newestFirst {
		first, next = (*list.List).Back, (*list.Element).Prev
	}
	return func(yield func(*waiter) bool) {
		for turn := first(&q.turns); turn != nil; turn = next(turn) {
			if !yield(first(&turn.Value.(*line).waiters).Value.(*waiter)) {
				return
			}
		}
	}
}

// party is the source whose share a request counts toward.
func (r *Request) party() Source {
	if r.Background {
		return math.MaxUint64
	}
	return r.Source
}

// lineKey says whom a request takes turns as. One that is particular about its
// replica stands alone, so that it holds up nobody.
func (r *Request) lineKey() Source {
	if r.Placement != Anywhere {
		return 0
	}
	return r.party()
}
