package worlds

import "github.com/breakwater/breakwater/breaker"

// Rules lists the rules of the gate that a Contender can do without. The others keep a
// promise, such as fairness, and have tests of their own.
func Rules() []breaker.Rule {
	return []breaker.Rule{
		"overtake", "brisk", "shrink", "lapse", "look", "throttle", "hang-up",
		"junk", "flood", "crowd", "overdue", "shed",
		"circuit", "await", "patience", "retry", "hedge", "leave-out",
	}
}
