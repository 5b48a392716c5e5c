package breaker

import (
	"iter"
	"maps"
	"slices"
	"time"
)

// maxServices bounds the classes that requests can bring into being. Any more
// share their Class's own.
const maxServices = 64

type service struct {
	class Class
	name  string
}

// class is the lanes of one Class or service, and what their results say together.
type class struct {
	lanes [FlowCount]*lane
	// holder is what a named service holds. A Class as a whole is not held to a share.
	holder holder
	named  bool
	outage outage
	// answered is the number of the latest call that was answered.
	answered uint64
}

type lane struct {
	Lane
	class   *class
	queue   queue
	circuit circuit
	record  record
	holder
	// unjudged counts the calls in flight that the circuit has yet to hear of.
	unjudged int
	// lastProbe is when the circuit opened or was last probed.
	lastProbe time.Time
	// trusted is set while nothing has been sent since the last good news.
	trusted bool
}

func (g *Gate) newClass(id Class) *class {
	c := new(class)
	for flow := range FlowCount {
		l := &lane{Lane: Lane{id, flow}, class: c}
		l.circuit.start(g.settings.OpenFor, func(failures int) bool {
			return failures >= g.settings.Failures || c.outage.tripping
		})
		c.lanes[flow] = l
	}
	return c
}

func (g *Gate) laneOf(req *Request) *lane {
	if req.Service == "" {
		return g.classes[req.Lane.Class].lanes[req.Lane.Flow]
	}
	id := service{req.Lane.Class, req.Service}
	c, ok := g.services[id]
	if !ok {
		if len(g.services) >= maxServices && !g.forgetIdlestService() {
			return g.classes[req.Lane.Class].lanes[req.Lane.Flow]
		}
		c = g.newClass(id.class)
		c.named, g.services[id] = true, c
	}
	return c.lanes[req.Lane.Flow]
}

func (g *Gate) forgetIdlestService() bool {
	var (
		idlest service
		oldest *class
	)
	for id, c := range g.services {
		waiting := slices.ContainsFunc(c.lanes[:], func(l *lane) bool { return l.queue.length > 0 })
		if c.holder.held == 0 && !waiting && (oldest == nil || c.holder.lastSent < oldest.holder.lastSent) {
			idlest, oldest = id, c
		}
	}
	delete(g.services, idlest)
	return oldest != nil
}

func (g *Gate) lanes() iter.Seq[*lane] {
	return func(yield func(*lane) bool) {
		for _, c := range slices.AppendSeq(slices.Clone(g.classes), maps.Values(g.services)) {
			for _, l := range c.lanes {
				if !yield(l) {
					return
				}
			}
		}
	}
}

// earns reports whether the lane may use more than its share.
func (l *lane) earns() bool {
	return l.Flow != Doubtful && l.record.prompt.mostly() && l.record.useful.mostly()
}

// holder is what one lane, service, source or group of them has at the webhook.
type holder struct {
	held, stalled int
	// These are the numbers of its latest calls to be sent, to stall and to be answered.
	lastSent, lastStalled, lastAnswered uint64
	sentAt                              time.Time
}

// stuck reports that its calls stall, and that it has had no answer to a later one.
func (h *holder) stuck() bool { return h.stalled > 0 && h.lastStalled > h.lastAnswered }
