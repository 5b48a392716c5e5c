package belief

import "errors"

// Evidence is all that bears on one denial.
type Evidence struct {
	// Late means that the denial came after the deadline.
	Late bool
	// Standing means that the cache holds an allow for this review, and Stale that
	// it could still be served.
	Standing, Stale bool
	Canary          Canary
	Finding         Finding
}

// Canary is what the canary showed, asked after the denial.
type Canary uint8

// What a canary can show.
const (
	// NoCanary also stands for one that has never passed.
	NoCanary Canary = iota
	CanaryUnasked
	CanaryPasses
	// CanaryRecovered is a pass, with a failure since the denied call was sent.
	CanaryRecovered
	CanaryFails
)

// Decision is what to do with a denial, or which evidence to fetch first.
type Decision uint8

// The decisions.
const (
	// Believe drops the allow, caches the denial and passes it on.
	Believe Decision = iota
	// Doubt leaves the cache as it is, and fails the review.
	Doubt
	// Remember drops the allow and fails the review, and its repeats without a call.
	Remember
	AskCanary
	AskWitness
)

// The failures that stand in for a denial.
var (
	ErrLate         = errors.New("the webhook denied the token after the deadline, as it does when it is sick")
	ErrCanaryFailed = errors.New("the webhook denied the token, but the canary did not pass either")
)

// Decide is the whole rule.
func Decide(e Evidence) Decision {
	switch {
	case !e.Standing && e.Late:
		return Remember
	case !e.Standing:
		return Believe
	case e.Canary == CanaryUnasked:
		return AskCanary
	case e.Canary == CanaryFails:
		return Doubt
	case e.Canary == CanaryPasses, !e.Late:
		return Believe
	case e.Canary == CanaryRecovered:
		return e.keepWhileUseful()
	case e.Finding == Unweighed:
		return AskWitness
	case e.Finding == Confirmed:
		return Believe
	case e.Finding == SingledOut:
		return e.keepWhileUseful()
	default:
		return Doubt
	}
}

// keepWhileUseful is for a denial that is probably true. An allow that shields
// nothing any more must not keep its token's rank.
func (e Evidence) keepWhileUseful() Decision {
	if e.Stale {
		return Doubt
	}
	return Remember
}

// Cause says why a denial was not believed.
func (e Evidence) Cause() error {
	if e.Canary == CanaryFails {
		return ErrCanaryFailed
	}
	return ErrLate
}
