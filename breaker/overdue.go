package breaker

import "time"

// thin deals with a queue that would take longer to serve than a review has. In
// order, everyone would then be too late, so those whose users may have left wait on
// behind all others, unless their turn plainly cannot come.
func (s *state) thin(c *class, now time.Time) {
	slots := 0
	for _, r := range s.replicas {
		switch {
		case r.serving() && r.backlog:
			slots += max(r.workingLimit(), len(r.out))
		case r.serving():
			slots += s.Most
		}
	}
	serving := func(n int) time.Duration { return time.Duration(n/slots) * c.usual() }
	hopeless := func(w *waiter, ahead int) bool {
		return serving(ahead)+c.usual() > w.Deadline.Sub(now) && s.has(ruleShed)
	}
	for flow := range Doubtful {
		for q := &c.queues[flow]; q.all.Len() > 0 && s.has(ruleOverdue); {
			w := q.oldest()
			whole := w.Deadline.Sub(w.arrived)
			useful := min(whole, clientTimeout)
			behind := c.overdue.all.Len() > 0 || serving(q.all.Len()) > whole
			if !behind || now.Sub(w.arrived) <= max(useful/2, useful*9/10-2*c.usual()) {
				break
			}
			s.unline(w)
			s.line(w, &c.overdue)
			if hopeless(w, c.overdue.all.Len()) {
				s.decide(w, nil, ErrQueueTimeout)
			}
		}
	}
	for c.overdue.all.Len() > 0 && hopeless(c.overdue.oldest(), 0) {
		s.decide(c.overdue.oldest(), nil, ErrQueueTimeout)
	}
}
