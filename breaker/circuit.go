package breaker

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sony/gobreaker/v2"
)

// State is a circuit's state. One that is half-open is due a probe.
type State uint8

// The states.
const (
	Closed   = State(gobreaker.StateClosed)
	HalfOpen = State(gobreaker.StateHalfOpen)
	Open     = State(gobreaker.StateOpen)
)

func (s State) String() string { return gobreaker.State(s).String() }

// maxServices is how many are kept before those with no call out are forgotten.
const maxServices = 1024

var errFailed = errors.New("failed")

type serviceKey struct {
	class Class
	name  string
}

func (r *Request) service() serviceKey { return serviceKey{r.Lane.Class, r.Service} }

// service is a class, or one of its paths, with its circuit.
type service struct {
	serviceKey
	// out counts its calls.
	out int
	// allowedAt is when it last allowed somebody. Calls up to number heard were sent before its last answer.
	allowedAt time.Time
	heard     uint64
	// failsAfter is how long its latest Guarded review had.
	failsAfter time.Duration
	// failed are the sources whose calls have failed since.
	failed []Source
	// circuit counts those failures, opens on enough of them, and times the probes. It
	// is nil while there are none, since a gobreaker cannot be closed from outside.
	circuit *gobreaker.CircuitBreaker[struct{}]
}

func (s *state) serviceOf(req *Request) *service {
	svc := s.services[req.service()]
	if svc != nil {
		return svc
	}
	if len(s.services) >= max(maxServices, 2*len(s.out)) {
		maps.DeleteFunc(s.services, func(key serviceKey, svc *service) bool { return key.name != "" && svc.out == 0 })
	}
	svc = &service{serviceKey: req.service()}
	s.services[svc.serviceKey] = svc
	return svc
}

func (svc *service) state() State {
	if svc == nil || svc.circuit == nil {
		return Closed
	}
	return State(svc.circuit.State())
}

// fail tells the circuit of a failure. A probe is told as one when it is sent, which
// starts the wait for the next: if it is answered, the circuit closes anyway.
func (svc *service) fail() {
	_, _ = svc.circuit.Execute(func() (struct{}, error) { return struct{}{}, errFailed })
}

func (s *state) newCircuit(trips func(failures int) bool) *gobreaker.CircuitBreaker[struct{}] {
	return gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     s.OpenFor,
		ReadyToTrip: func(n gobreaker.Counts) bool { return trips(int(n.ConsecutiveFailures)) },
	})
}

// blame counts a failed call against its service, if nobody has had an answer since
// it was sent and its source has not been counted yet.
func (s *state) blame(slot *Slot, why string, now time.Time) {
	svc := slot.service
	if slot.Lane.Flow == Doubtful || slot.number <= svc.heard || svc.state() != Closed || !s.has("circuit") ||
		slot.Source != 0 && slices.Contains(svc.failed, slot.Source) {
		return
	}
	if svc.circuit == nil {
		// Once late calls hold every slot, no further source can be heard from.
		svc.circuit = s.newCircuit(func(failures int) bool { return failures >= s.Failures || failures > 1 && !s.CountErrors && s.jammed() })
	}
	svc.failed = append(svc.failed, slot.Source)
	svc.fail()
	if svc.state() == Closed {
		return
	}
	s.report(Change{Why: why, Class: svc.class, Service: svc.name, State: Open})
	for _, r := range s.replicas {
		s.setLimit(r, min(r.value, float64(s.Start)), "a circuit has opened", now)
	}
	for _, q := range s.busyQueues() {
		for place := q.all.Front(); place != nil; {
			w := place.Value.(*waiter)
			place = place.Next()
			if w.service() == svc.serviceKey && !s.awaitsProbe(w) {
				s.decide(w, nil, ErrOpen)
			}
		}
	}
}

// jammed reports that no replica has room under its ceiling for an ordinary call.
func (s *state) jammed() bool {
	return !s.anyServing(func(r *replica) bool { return s.load(r) < s.Most-1-one(s.Reserve) })
}

// awaitsProbe reports whether a waiter stays while its circuit is open. One call in
// the background does, so that a flood cannot hide the recovery from known users.
func (s *state) awaitsProbe(w *waiter) bool {
	return w.AwaitsProbe && s.has("await") || w.Background && w.line.waiters.Len() == 1
}

// closeCircuit takes any sign that calls no longer hang as the end of the trouble.
func (s *state) closeCircuit(svc *service, why string) {
	if svc.state() != Closed {
		s.report(Change{Why: why, Class: svc.class, Service: svc.name, State: Closed})
	}
	svc.circuit, svc.failed = nil, nil
}

// allowMoreTime starts afresh when a review has longer than those before it. Their
// callers may have chosen short time-outs, and this one need not fail as they did.
func (s *state) allowMoreTime(req *Request) {
	svc := s.serviceOf(req)
	if req.FailsAfter > svc.failsAfter {
		svc.heard = s.started
		s.closeCircuit(svc, "a review has more time than those that were late")
	}
	svc.failsAfter = req.FailsAfter
}

// retime gives the circuits a new OpenFor, and keeps those open that are.
func (s *state) retime() {
	for _, svc := range s.services {
		if svc.state() == Closed {
			svc.circuit, svc.failed = nil, nil
			continue
		}
		svc.circuit = s.newCircuit(func(int) bool { return true })
		svc.fail()
	}
}
