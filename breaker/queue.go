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

// overdue ranks after every flow. Its queue has those of any flow whose users may have left.
const overdue = FlowCount

// queue has its sources take turns.
type queue struct {
	rank Flow
	// all is every waiter, oldest first.
	all, turns list.List
	bySource   map[Source]*line
	// served is the number of its latest call, and passes how many other queues' calls
	// have gone since, while it waited.
	served uint64
	passes int
}

// line puts a waiter in its class's queue of that rank.
func (s *state) line(w *waiter, rank Flow) {
	c, source := &s.classes[w.Lane.Class], w.lineKey()
	q := &c.queues[rank]
	if q.bySource == nil {
		q.rank, q.bySource = rank, map[Source]*line{}
	}
	w.queue, w.line = q, q.bySource[source]
	if w.line == nil {
		w.line = new(line)
		w.line.turn = q.turns.PushBack(w.line)
	}
	if source != 0 {
		q.bySource[source] = w.line
	}
	w.inLine, w.inQueue = w.line.waiters.PushBack(w), q.all.PushBack(w)
	s.waiting[w.Lane.Flow]++
	c.queued[w.Lane.Flow]++
}

func (s *state) unline(w *waiter) {
	w.queue.all.Remove(w.inQueue)
	w.line.waiters.Remove(w.inLine)
	if w.line.waiters.Len() == 0 {
		w.queue.turns.Remove(w.line.turn)
		delete(w.queue.bySource, w.lineKey())
	}
	w.line = nil
	s.waiting[w.Lane.Flow]--
	s.classes[w.Lane.Class].queued[w.Lane.Flow]--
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
	if r.particular() {
		return 0
	}
	return r.party()
}

// thin deals with a queue that would take longer to serve than a review has. In
// order, everyone would then be too late, so those whose users may have left wait on
// behind all others, unless their turn plainly cannot come.
func (s *state) thin(c *class, now time.Time) {
	slots, last := 0, &c.queues[overdue]
	for _, r := range s.replicas {
		switch {
		case r.serving() && r.backlog:
			slots += max(r.workingLimit(), len(r.out))
		case r.serving():
			slots += s.Most
		}
	}
	// Under a quota, the gap between calls may be what holds the queue up.
	serving := func(n int) time.Duration { return max(time.Duration(n/slots)*c.usual(), time.Duration(n)*s.backoff) }
	hopeless := func(w *waiter, ahead int) bool {
		return serving(ahead)+c.usual() > w.Deadline.Sub(now) && s.has("shed")
	}
	for flow := range Doubtful {
		for q := &c.queues[flow]; q.all.Len() > 0 && s.has("overdue"); {
			w := q.oldest()
			whole := w.Deadline.Sub(w.arrived)
			useful := min(whole, clientTimeout)
			behind := last.all.Len() > 0 || serving(q.all.Len()) > whole
			if !behind || now.Sub(w.arrived) <= max(useful/2, useful*9/10-2*c.usual()) {
				break
			}
			s.unline(w)
			s.line(w, overdue)
			if hopeless(w, last.all.Len()) {
				s.decide(w, nil, ErrQueueTimeout)
			}
		}
	}
	for last.all.Len() > 0 && hopeless(last.oldest(), 0) {
		s.decide(last.oldest(), nil, ErrQueueTimeout)
	}
}
