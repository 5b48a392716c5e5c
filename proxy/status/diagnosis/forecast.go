package diagnosis

import (
	"fmt"

	"github.com/breakwater/breakwater/proxy/status"
)

const (
	// enoughReviews is the smallest sample that is called safe.
	enoughReviews = 100
	// Enforcing is safe if it would lose at most one review in tolerated.
	tolerated = 1000
)

func forecast(seen status.Observed) *status.Forecast {
	lost := fmt.Sprintf("Of %s, it would have failed %d that the webhook answered", count(seen.Reviews, "review"), seen.WouldFailMore)
	switch {
	case seen.WouldFailMore*tolerated > seen.Reviews:
		advice := "Raise or unset limits.maxConcurrent and limits.maxPerSecond"
		switch {
		case seen.WouldFail > 2*seen.WouldFailMore:
			advice = "Far more were bad tokens or never answered, so deal with those first"
		case 2*seen.OverDeadline >= seen.WouldFailMore:
			advice = "Raise the deadline"
		}
		return &status.Forecast{Safety: status.Unsafe, Detail: fmt.Sprintf("NOT SAFE to enforce. %s (%.1f%%). %s.",
			lost, 100*float64(seen.WouldFailMore)/float64(max(seen.Reviews, 1)), advice)}
	case seen.Reviews+seen.WouldFailMore < enoughReviews+seen.WouldFail: // one that fails either way shows nothing
		return &status.Forecast{Safety: status.TooEarly, Detail: fmt.Sprintf("TOO EARLY to say whether it is safe to enforce: that takes %d reviews that the webhook answers.", enoughReviews)}
	default:
		return &status.Forecast{Safety: status.Safe, Detail: fmt.Sprintf("SAFE to enforce, for the load seen so far. %s.", lost)}
	}
}
