package breaker

import (
	"net/netip"
	"slices"
	"time"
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

// Reason is why a replica was left out.
type Reason uint8

// The reasons.
const (
	NoReason Reason = iota
	ReasonErrors
	ReasonStalls
	ReasonUnreachable
	ReasonDenies
)

func (r Reason) String() string {
	return [...]string{"", "errors", "stalls", "unreachable", "denies"}[r]
}

// A replica is left out at maxTrouble, with no answer in between.
const maxTrouble = 5

func (r Reason) weight() int { return [...]int{0, 1, 3, maxTrouble, maxTrouble}[r] }

type replica struct {
	address string
	room
	// unlisted is a replica that is kept only until its calls have ended.
	unlisted bool
	// formerly are the unlisted ones that may be this very server under another name.
	formerly []*replica
	state    ReplicaState
	reason   Reason
	// eased is the limit while it is easing in.
	eased int
	// trouble began with the call of that number, as did a run of denials.
	trouble, denials           int
	troubleSince, denyingSince uint64
	// These are the numbers of its latest calls to be sent, answered and allowed.
	lastSent, lastAnswered, lastAllowed uint64
	// triedAt is when it was left out, or last had a call.
	triedAt         time.Time
	calls, failures uint64
}

func newReplica(address string, s Settings) *replica {
	r := &replica{address: address, room: room{slots: map[*Slot]struct{}{}, lapsed: time.Now()}}
	r.resize(s)
	return r
}

func (r *replica) serving() bool { return !r.unlisted && r.state != LeftOut }

// load is the number of calls that the server behind the address may have.
func (r *replica) load() int {
	n := len(r.slots)
	for _, former := range r.formerly {
		n += len(former.slots)
	}
	return n
}

// literal reports an IP address. Any other, the empty one too, may stand for any server.
func (r *replica) literal() bool {
	_, err := netip.ParseAddrPort(r.address)
	return err == nil
}

func (r *replica) workingLimit() int {
	if r.state == EasingIn {
		return min(r.eased, r.limit)
	}
	return r.limit
}

// SetReplicas says where calls may go. Replicas that stay keep their slots, limits
// and health. An empty list means one replica whose address is empty.
func (g *Gate) SetReplicas(addresses []string) {
	if len(addresses) == 0 {
		addresses = []string{""}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, address := range addresses {
		if !slices.ContainsFunc(g.replicas, func(r *replica) bool { return r.address == address }) {
			g.replicas = append(g.replicas, newReplica(address, g.settings))
		}
	}
	g.replicas = slices.DeleteFunc(g.replicas, func(r *replica) bool {
		r.unlisted = !slices.Contains(addresses, r.address)
		return r.unlisted && len(r.slots) == 0
	})
	for _, r := range g.replicas {
		r.formerly = slices.DeleteFunc(slices.Clone(g.replicas), func(o *replica) bool {
			return r.unlisted || !o.unlisted || r.literal() && o.literal()
		})
	}
	if !slices.ContainsFunc(g.replicas, (*replica).serving) {
		for _, r := range g.replicas {
			r.state, r.reason = InService, NoReason
		}
	}
	g.dispatch(time.Now())
}

func (g *Gate) workingLimit() (n int) {
	for _, r := range g.replicas {
		if r.serving() {
			n += r.workingLimit()
		}
	}
	return n
}

// inService is never zero.
func (g *Gate) inService() (n int) {
	for _, r := range g.replicas {
		if r.serving() {
			n++
		}
	}
	return n
}

// choose returns the replica for a request, of those that fit, or nil. The one with
// the fewest calls wins, and of equals the one that has rested longest. Going by
// the learnt limits would send every call to whichever grew first. Stalled calls
// are not counted here, or a replica would never be tried again after one.
func (g *Gate) choose(req *Request, now time.Time, fits func(*replica) bool) (best *replica) {
	busy := func(r *replica) int { return len(r.slots) - r.stalled }
	for _, r := range g.replicas {
		r.lapse(g.settings.MaxConcurrent, now)
		switch {
		case r.unlisted:
		case r.state == LeftOut && req.Placement == Anywhere:
			if g.trialDue(r, req, now) {
				return r
			}
		case g.permits(req, r) && fits(r) &&
			(best == nil || busy(r) < busy(best) || busy(r) == busy(best) && r.lastSent < best.lastSent):
			best = r
		}
	}
	return best
}

func (g *Gate) permits(req *Request, r *replica) bool {
	named := r.address == req.Replica
	switch req.Placement {
	case At:
		return named
	case Elsewhere:
		return !named && r.serving()
	case RatherElsewhere:
		// A replica that is left out may still do better than the one that just failed.
		onlyNamedServes := !slices.ContainsFunc(g.replicas, func(o *replica) bool { return o.serving() && o.address != req.Replica })
		return onlyNamedServes && (named || r.reason == ReasonUnreachable) || !named && r.serving()
	default:
		return r.serving()
	}
}

// trialDue reports whether a replica that is left out may have this call. Trials
// that hang must not use up its slots, and are rarer where one costs a review.
func (g *Gate) trialDue(r *replica, req *Request, now time.Time) bool {
	gap := max(g.settings.OpenFor, time.Duration(r.stalled)*req.Hold/time.Duration(g.settings.most()*g.settings.most()))
	if !req.Repeatable && r.reason != ReasonUnreachable {
		gap = max(gap, 4*g.settings.OpenFor)
	}
	return req.Lane.Flow != Doubtful && !req.Reserved && (req.Login || r.reason != ReasonDenies) &&
		r.load() < g.settings.most() && now.Sub(r.triedAt) >= gap
}

// troubled counts a fault against a replica, and leaves it out once it has had
// enough of them while another was answering.
func (g *Gate) troubled(slot *Slot, reason Reason, now time.Time) {
	r := slot.replica
	if r.trouble == 0 {
		r.troubleSince = slot.number
	}
	r.trouble += reason.weight()
	anotherAnswers := slices.ContainsFunc(g.replicas, func(o *replica) bool {
		return o != r && o.serving() && (o.lastAnswered > r.troubleSince || reason == ReasonUnreachable && o.trouble == 0)
	})
	switch {
	case r.state == LeftOut:
		r.reason = reason
	case anotherAnswers && (r.trouble >= maxTrouble || r.state == EasingIn):
		r.state, r.reason, r.triedAt = LeftOut, reason, now
	}
}

// answered takes a timely answer as a sign of health. A denial is none from a
// replica that is left out, since it may be denying everyone.
func (g *Gate) answered(slot *Slot, result Result) {
	r := slot.replica
	r.lastAnswered = max(r.lastAnswered, slot.number)
	switch {
	case result == Allowed && slot.request.Login:
		r.denials, r.lastAllowed = 0, max(r.lastAllowed, slot.number)
	case result == Denied && slot.lane.Flow != Doubtful:
		if r.denials++; r.denials == 1 {
			r.denyingSince = slot.number
		}
	}
	if r.state == LeftOut && (result == Denied || slot.number < r.troubleSince || r.reason == ReasonDenies && !slot.request.Login) {
		return
	}
	r.trouble = 0
	switch r.state {
	case LeftOut:
		r.state, r.eased = EasingIn, 1
	case EasingIn:
		r.eased++
	case InService:
	}
	if r.state == EasingIn && r.eased >= g.settings.MaxConcurrent {
		r.state, r.reason = InService, NoReason
	}
}
