package belief

import "errors"

// Denial is what is known of one denial of a token.
type Denial struct {
	Late bool
	// Standing means that the token has an allow, and Stale that this review's could still be served.
	Standing, Stale bool
	// Overtaken means that this review's allow is from a later call than the denial.
	Overtaken bool
	// Canary is needed only for a token that has an allow.
	Canary Canary
}

// Canary is what the canary showed, asked after the denial.
type Canary uint8

// What a canary can show.
const (
	// NoCanary also stands for one that has never passed.
	NoCanary Canary = iota
	CanaryPasses
	// CanaryUnsure is a pass that was late, or with a miss since the denied call was sent.
	CanaryUnsure
	CanaryFails
)

// Decision is what to do with a denial.
type Decision uint8

// The decisions.
const (
	// Believe ends the token's allows, caches the denial and passes it on.
	Believe Decision = iota
	// Doubt leaves the cache as it is, and fails the review.
	Doubt
	// Remember drops this review's allow and fails the review, and its repeats without a call.
	Remember
)

// The failures that stand in for a denial.
var (
	ErrLate         = errors.New("the webhook denied the token after the deadline, as it does when it is sick")
	ErrCanaryFailed = errors.New("the webhook denied the token, but the canary did not pass either")
)

// Weigh is the whole rule. strike puts the denial before the witness, and reports whether
// the token has been refused. The error is why a denial is not believed.
func Weigh(d Denial, strike func() (refused bool)) (Decision, error) {
	switch {
	case !d.Standing && d.Late:
		return Remember, ErrLate
	case !d.Standing:
		return Believe, nil
	case d.Canary == CanaryFails:
		return Doubt, ErrCanaryFailed
	case d.Late && d.Overtaken:
		return Doubt, ErrLate
	case !d.Late, d.Canary == CanaryPasses:
		return Believe, nil
	}
	refused := strike()
	switch {
	case refused:
		return Believe, nil
	case d.Canary == CanaryUnsure && !d.Stale:
		// It is probably true, and an allow that shields nothing must not keep its token's rank.
		return Remember, ErrLate
	default:
		return Doubt, ErrLate
	}
}
