package breaker

import "time"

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

const (
	// maxStrikes leaves a replica out: one refused connection, two slow calls, three
	// denials that another replica contradicts, or five errors.
	maxStrikes = 5
	// suspectAfter is how many denials in a row call for a second opinion.
	suspectAfter = 3
)

func (r Reason) strikes() int { return [...]int{0, 1, 3, maxStrikes, 2}[r] }

// health is how a replica fares beside the others.
type health struct {
	state  ReplicaState
	reason Reason
	// eased is its limit while it is easing in.
	eased int
	// Strikes and denials are counted since its last allow, and each run began with the
	// call of that number. struck is the source of the last strike.
	strikes, denials          int
	struckSince, denyingSince uint64
	struck                    Source
	// allowed is the number of its latest call to be allowed, and class that of its last denial.
	allowed uint64
	class   Class
	triedAt time.Time
}

// strike counts a fault against a call's replica, and leaves that out once it has had
// enough of them while another was working. Junk fails wherever it is sent.
func (s *state) strike(slot *Slot, reason Reason, now time.Time) {
	r := slot.replica
	own := slot.Lane.Flow == Doubtful || slot.Repeat || slot.Source != 0 && slot.Source == r.struck && reason != ReasonStalls
	if own && reason != ReasonUnreachable {
		return
	}
	if r.strikes == 0 {
		r.struckSince = slot.number
	}
	r.strikes, r.struck = r.strikes+reason.strikes(), slot.Source
	anotherWorks := s.anyServing(func(o *replica) bool {
		return o != r && (o.allowed > r.struckSince || reason == ReasonUnreachable && o.strikes == 0)
	})
	switch {
	case r.state == LeftOut:
		r.reason = reason
	case anotherWorks && (r.strikes >= maxStrikes || r.state == EasingIn) && s.has("leave-out"):
		r.state, r.reason, r.triedAt = LeftOut, reason, now
	}
}

// heardDenial takes a timely denial. That is no sign of health, since the replica may be denying everyone.
func (h *health) heardDenial(slot *Slot) {
	if h.denials == 0 {
		h.denyingSince = slot.number
	}
	h.denials += one(slot.Lane.Flow != Doubtful)
	h.class = slot.Lane.Class
}

// heardAllow clears a replica's record. One that was left out eases in, by a slot for each allow.
func (h *health) heardAllow(slot *Slot, fullLimit int) {
	h.allowed = max(h.allowed, slot.number)
	if h.strikes > 0 && slot.number < h.struckSince {
		return // it was sent before the trouble began
	}
	if slot.Lane.Class == h.class {
		h.denials = 0
	} else if h.mayDenyEveryone() {
		return // other kinds of answer say nothing of how it treats tokens
	}
	h.strikes, h.struck = 0, 0
	h.eased++
	switch {
	case h.state == LeftOut:
		h.state, h.eased = EasingIn, 1
	case h.eased >= fullLimit:
		h.state, h.reason = InService, NoReason
	}
}

func (h *health) mayDenyEveryone() bool {
	if h.reason == ReasonDenies {
		return h.denials > 0
	}
	return h.state != LeftOut && h.denials >= suspectAfter
}

// trialDue reports whether a replica that is left out may have this call. Trials are
// rarer where a failed one costs a review, and as they pile up.
func (s *state) trialDue(r *replica, req *Request, now time.Time) bool {
	if r.state != LeftOut || r.unlisted || req.particular() || req.Aside || req.Lane.Flow == Doubtful {
		return false
	}
	// A policy's review is refused if its trial fails. The others get a call between two
	// trials, or a lone user could be refused for ever by a webhook that is all down.
	if req.Guarded && !s.anyServing(func(o *replica) bool { return o.allowed > r.lastSent || !o.well() }) {
		return false
	}
	gap := max(s.OpenFor, time.Duration(len(r.out))*req.Hold/time.Duration(s.Most*s.Most))
	if !req.Repeatable && r.reason != ReasonUnreachable {
		gap = max(gap, clientTimeout)
	}
	return (r.reason != ReasonDenies || req.Lane.Class == r.class) && s.load(r) < s.Most && now.Sub(r.triedAt) >= gap
}

// Trust is what a replica's denial of a token is worth.
type Trust uint8

// The degrees of trust.
const (
	// Trusted is the word of a healthy replica, or of the only one.
	Trusted Trust = iota
	// Suspect is a replica that has denied several tokens in a row while another
	// allowed some. Its denial stands unless another replica says otherwise.
	Suspect
	// Untrusted is a replica that is left out. Its denial counts for nothing.
	Untrusted
)

func (s *state) trust(slot *Slot) Trust {
	switch r := slot.replica; {
	case r.state == LeftOut:
		return Untrusted
	case r.denials >= suspectAfter && slot.Lane.Flow != Doubtful &&
		s.anyServing(func(o *replica) bool { return o != r && o.allowed > r.denyingSince }):
		return Suspect
	default:
		return Trusted
	}
}

// secondOpinion takes what another replica said of a token that this call's denied.
// One disagreement proves little: the other may not have heard of a revocation yet.
func (s *state) secondOpinion(slot *Slot, agrees bool, now time.Time) {
	switch r := slot.replica; {
	case !agrees:
		s.strike(slot, ReasonDenies, now)
	case r.strikes == 0:
		r.denials = 0
	}
}
