package breaker

import (
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
)

// ReplicaState says whether a replica gets calls.
type ReplicaState uint8

// The states of a replica.
const (
	InService ReplicaState = iota
	EasingIn
	LeftOut
)

func (s ReplicaState) String() string { return [...]string{"in-service", "easing-in", "left-out"}[s] }

type replica struct {
	address string
	// named is an address that is not an IP address, and so may be any server's.
	named bool
	// out is its calls, in the order in which they were sent.
	out []*Slot
	// ceiling is the hard bound: whatever the rules decide, no queued call starts without its permit.
	// It has one taken for each call, but for those that Force or a cut in the cap has left above it.
	ceiling *semaphore.Weighted
	limit
	health
	// unlisted is a replica that is kept only until its calls have ended.
	unlisted bool
	// lastSent is the number of its latest call, and movedAt when one last began or was answered.
	lastSent        uint64
	movedAt         time.Time
	calls, failures uint64
}

func (s *state) newReplica(address string) *replica {
	_, err := netip.ParseAddrPort(address)
	r := &replica{address: address, named: err != nil, limit: limit{quiet: make([]latency, len(s.classes))}}
	s.resize(r)
	return r
}

func (s *state) resize(r *replica) {
	r.ceiling = semaphore.NewWeighted(int64(s.Most))
	r.ceiling.TryAcquire(int64(min(len(r.out), s.Most)))
	r.value, r.reported = float64(s.Start), s.Start
}

func (r *replica) serving() bool { return !r.unlisted && r.state != LeftOut }

// well reports that nothing has gone wrong at a replica since its last allow.
func (r *replica) well() bool {
	return r.strikes == 0 && count(r.out, func(slot *Slot) bool { return slot.late && !slot.overtaken }) == 0
}

// load is the number of calls that the server behind an address may have. Unless both
// are IP addresses, a replica that is no longer listed may be this very server.
func (s *state) load(r *replica) int {
	n := len(r.out)
	for _, former := range s.replicas {
		if former.unlisted && (former.named || r.named) {
			n += len(former.out)
		}
	}
	return n
}

func (s *state) setReplicas(addresses []string) {
	if len(addresses) == 0 {
		addresses = []string{""}
	}
	for _, address := range addresses {
		if !slices.ContainsFunc(s.replicas, func(r *replica) bool { return r.address == address }) {
			s.replicas = append(s.replicas, s.newReplica(address))
		}
	}
	for _, r := range s.replicas {
		r.unlisted = !slices.Contains(addresses, r.address)
	}
	s.replicas = slices.DeleteFunc(s.replicas, func(r *replica) bool { return r.unlisted && len(r.out) == 0 })
	if s.inService() == 0 {
		for _, r := range s.replicas {
			r.health = health{}
		}
	}
}

// inService is never zero, since the last replica is never left out.
func (s *state) inService() int { return count(s.replicas, (*replica).serving) }

// choose returns the least busy replica that a request may go to, of those that fit,
// or nil. Of equals, it takes the one that has rested longest. Slow calls do not make
// a replica busy, or it would never be tried again after one.
func (s *state) choose(req *Request, now time.Time, fits func(*replica) bool) (best *replica) {
	fewest := 0
	for _, r := range s.replicas {
		if s.trialDue(r, req, now) {
			return r
		}
		if !s.permits(req, r) || !fits(r) {
			continue
		}
		busy := count(r.out, func(slot *Slot) bool { return !slot.slow })
		if best == nil || busy < fewest || busy == fewest && r.lastSent < best.lastSent {
			best, fewest = r, busy
		}
	}
	return best
}

func (s *state) permits(req *Request, r *replica) bool {
	switch {
	case req.Replica != "":
		return r.address == req.Replica && !r.unlisted
	case req.Avoid != "":
		return s.replaces(r, req.Avoid)
	default:
		return r.serving()
	}
}

// replaces reports whether a replica may have a call that should keep away from an address. With
// no other in service, that address will do, and one that was unreachable may be back by now.
func (s *state) replaces(r *replica, address string) bool {
	if s.anyServing(func(o *replica) bool { return o.address != address }) {
		return r.serving() && r.address != address
	}
	return r.serving() || !r.unlisted && r.reason == ReasonUnreachable
}

// anyServing reports whether a replica that is in service fits.
func (s *state) anyServing(fits func(*replica) bool) bool {
	return slices.ContainsFunc(s.replicas, func(r *replica) bool { return r.serving() && fits(r) })
}

func count[T any](all []T, fits func(T) bool) (n int) {
	for _, each := range all {
		n += one(fits(each))
	}
	return n
}
