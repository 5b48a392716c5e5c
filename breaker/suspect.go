package breaker

import (
	"slices"
	"time"
)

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

const suspectAfter = 3

// Trust says what this call's denial is worth. It is for use after Done.
func (s *Slot) Trust() Trust {
	g, r := s.gate, s.replica
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case r.state == LeftOut:
		return Untrusted
	case r.denials >= suspectAfter && s.lane.Flow != Doubtful &&
		slices.ContainsFunc(g.replicas, func(o *replica) bool { return o != r && o.serving() && o.lastAllowed > r.denyingSince }):
		return Suspect
	default:
		return Trusted
	}
}

// SecondOpinion reports what another replica said of the token that this call's denied.
func (s *Slot) SecondOpinion(agrees bool) {
	g := s.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if agrees {
		s.replica.denials = 0
	} else {
		g.troubled(s, ReasonDenies, time.Now())
	}
}

// Replicas is the number of replicas that calls may go to, left out or not.
func (g *Gate) Replicas() (n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, r := range g.replicas {
		if !r.unlisted {
			n++
		}
	}
	return n
}
