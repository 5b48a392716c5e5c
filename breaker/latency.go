package breaker

import (
	"math"
	"time"
)

const (
	// Silence is how long a webhook may allow nobody before a login fails. It is about
	// as long as a person waits before trying again.
	Silence = 3 * time.Second
	// clientTimeout is when a kubelet gives up, so that an answer after it is of no use.
	clientTimeout = 10 * time.Second
	// minSlow is a delay that a busy machine or a retransmission does not explain.
	minSlow = 500 * time.Millisecond
	// jitter is a difference in latency that means nothing.
	jitter = 5 * time.Millisecond
)

// latency is a moving mean and deviation, as TCP keeps of its round trips, but of
// logarithms, since latencies differ by factors.
type latency struct {
	mean, deviation float64
	samples         int
	// longest is the slowest of late. It fades as the mean does.
	longest time.Duration
}

// add takes a sample into a mean over about span of them.
func (l *latency) add(took time.Duration, span int) {
	l.samples++
	off, weight := math.Log(float64(took+1))-l.mean, 1/float64(min(l.samples, span))
	l.mean += off * weight
	l.longest = max(took, l.longest-l.longest/time.Duration(span))
	if l.samples > 1 {
		// One call in a long tail is no news of the usual spread.
		l.deviation += (min(math.Abs(off), 1.5) - l.deviation) * weight
	}
}

// usual is the median, or zero before the first sample.
func (l *latency) usual() time.Duration {
	if l.samples == 0 {
		return 0
	}
	return time.Duration(math.Exp(l.mean))
}

// rare is a latency that about one healthy call in a hundred passes.
func (l *latency) rare() time.Duration {
	return time.Duration(float64(l.usual()) * max(3, math.Exp(3*l.deviation)))
}

// class is what is known of one Class, over all its services and replicas.
type class struct {
	latency
	// queues are by rank, and queued counts their waiters by flow.
	queues [overdue + 1]queue
	queued [FlowCount]int
	// failing is the moving share of strangers' calls that are stuck or end late.
	failing float64
	// flooded means junk that hangs, and that looks like logins. crowded means that it has
	// taken every worker, as an allow that had to wait for one has shown.
	flooded, crowded bool
	// answered is the number of the latest call that was answered in time.
	answered uint64
}

// slowAfter is when a call has taken far longer than usual.
func (c *class) slowAfter() time.Duration {
	if c.samples == 0 {
		return 2 * minSlow
	}
	return max(minSlow, c.rare())
}

// patience is how long the class may be silent. A mix of quick and very quick allows
// has a wide spread, which alone is no reason to wait.
func (s *state) patience(c *class) time.Duration {
	if !s.has("patience") {
		return Silence
	}
	return min(max(Silence, min(c.rare(), 3*c.longest)), clientTimeout)
}

// sawStranger moves the share so that five failures in a row begin a flood, and
// three in ten, as when one of three backends hangs, seldom do.
func (s *state) sawStranger(c *class, failed bool) {
	c.failing += (float64(one(failed)) - c.failing) / 6
	c.flooded = (c.failing > 0.55 || c.flooded && c.failing > 0.3) && s.has("flood")
	c.crowded = c.crowded && c.flooded
}

// givesUpAt is when a review that has waited since then fails for silence, unless
// somebody is allowed first. Junk gains nothing from the allows of others.
func (s *state) givesUpAt(req *Request, since time.Time) time.Time {
	c, flow := &s.classes[req.Lane.Class], req.flow()
	if flow == Doubtful && req.Ranker == nil {
		return since.Add(Silence)
	}
	junk := flow == Doubtful || flow.stranger() && (c.flooded || req.Ticket.Hangs())
	if svc := s.services[req.service()]; svc != nil && !junk && svc.allowedAt.After(since) && s.has("patience") {
		since = svc.allowedAt
	}
	return since.Add(s.patience(c))
}
