package breaker

import "time"

// Settings are a Gate's limits.
type Settings struct {
	// Start is where each replica's limit starts, and Least and Most are its bounds.
	// No replica ever has more than Most calls.
	Least, Start, Most int
	// MaxQueue bounds each lane's queue, and MaxWait, unless it is zero, the time in it.
	MaxQueue int
	MaxWait  time.Duration
	// MaxPerSecond is zero when calls are not paced.
	MaxPerSecond float64
	// Failures is how many sources must fail in a row to open a circuit. With
	// CountErrors any error is such a failure; otherwise only silence is.
	Failures    int
	CountErrors bool
	// OpenFor is the time between probes.
	OpenFor time.Duration
	// Reserve keeps one slot at each replica for requests that are Reserved.
	Reserve bool
	// MayHangUp lets calls that nobody waits for be ended, once they would fill Most.
	MayHangUp bool
	// Without names a rule to leave out, so that its worth can be measured.
	Without Rule
}

// Rule is the name of one of those that the package's documentation lists.
type Rule string

func (s *Settings) has(rule Rule) bool { return s.Without != rule }

// Change is news for the log: a circuit has opened or closed, or a limit has doubled or halved.
type Change struct {
	Why string
	// Class, Service and State describe a circuit.
	Class   Class
	Service string
	State   State
	// Replica, From and To describe a limit. To is zero for a circuit.
	Replica  string
	From, To int
}
