package breaker

import "time"

const (
	// A call stalls at stallFactor times its lane's quiet latency. Under minStall a
	// busy machine would explain it, and coldStall stands in until there is an answer.
	stallFactor = 4
	minStall    = 100 * time.Millisecond
	coldStall   = time.Second
	// jitter is a difference in latency that means nothing.
	jitter = 5 * time.Millisecond
)

// record is how a lane's calls have fared lately.
type record struct {
	// quiet is the mean latency of answers, denials of tokens aside, to calls that
	// were sent under no more load than MaxConcurrent. It is zero before the first.
	quiet time.Duration
	// prompt is the share of calls that did not stall, and useful the share of
	// answers that were not denials of tokens.
	prompt, useful share
	answeredAt     time.Time
}

func (r *record) stallAfter() time.Duration {
	if r.quiet == 0 {
		return coldStall
	}
	return max(minStall, stallFactor*r.quiet)
}

// learn takes in the latency of an answer. One outlier moves the mean only so far.
func (r *record) learn(took time.Duration, underLoad bool) {
	switch {
	case r.quiet == 0:
		r.quiet = max(1, took)
	case !underLoad:
		r.quiet = max(1, r.quiet+(min(took, r.stallAfter())-r.quiet)/8)
	}
}

func (r *record) unhurried(took time.Duration) bool { return took <= r.quiet*3/2+jitter }

func (r *record) queued(took time.Duration) bool { return took > 2*(r.quiet+jitter) }

// minSpan is so short that four in a row turn a share.
const minSpan = 6

// share is a moving average of yes and no.
type share struct {
	value float64
	known bool
}

func (s *share) add(yes bool, span int) {
	target := 0.0
	if yes {
		target = 1
	}
	if !s.known {
		s.value, s.known = target, true
	}
	if !s.mostly() {
		span = minSpan // a long span only guards what has been earned
	}
	s.value += (target - s.value) / float64(span)
}

func (s *share) mostly() bool { return s.value > 0.5 }
