package diagnosis

import (
	"fmt"
	"time"

	"github.com/breakwater/breakwater/proxy/status"
)

const (
	// These are the smallest sample that is called safe. In ten minutes each busy
	// token has left our cache and kube-apiserver's several times.
	enoughReviews = 100
	enoughTime    = 10 * time.Minute
	// Enforcing is safe if it would lose at most one review in tolerated.
	tolerated = 1000
)

func (t *traffic) forecast() *status.Forecast {
	seen, watched := t.Forecast, t.At.Sub(t.ForecastSince).Truncate(time.Second)
	harm := fmt.Sprintf("Of %s in %s, it would have failed %d that the webhook answered", count(seen.Reviews, "review"), watched, seen.WouldFailMore)
	switch {
	case seen.WouldFailMore*tolerated > seen.Reviews:
		return &status.Forecast{Safety: status.Unsafe, Detail: fmt.Sprintf("NOT SAFE to enforce. %s (%.1f%%). %s",
			harm, 100*float64(seen.WouldFailMore)/float64(max(seen.Reviews, 1)), t.forecastAdvice())}
	case watched < enoughTime, seen.Reviews+seen.WouldFailMore < enoughReviews+seen.WouldFail: // one that fails either way shows nothing
		return &status.Forecast{Safety: status.TooEarly, Detail: fmt.Sprintf(
			"TOO EARLY to say whether enforcing would do harm: that takes ten minutes, and %d reviews that the webhook answers. %s.", enoughReviews, harm)}
	default:
		return &status.Forecast{Safety: status.Safe, Detail: fmt.Sprintf("SAFE to enforce, in that it would do no harm at the load seen so far. %s.", harm)}
	}
}

func (t *traffic) forecastAdvice() string {
	switch seen := t.Forecast; {
	case seen.WouldFail > 2*seen.WouldFailMore:
		return "Far more were bad tokens or never answered, so deal with those first."
	case 2*seen.OverDeadline >= seen.WouldFailMore:
		return t.lateAdvice()
	case t.Settings.Limits.MaxPerSecond > 0 && 2*seen.OverCap < seen.WouldFailMore:
		return fmt.Sprintf("Raise limits.maxPerSecond from %g to %g.", t.Settings.Limits.MaxPerSecond, 2*t.Settings.Limits.MaxPerSecond)
	default:
		return t.capAdvice(max(2, t.Gate.Peak/max(t.Gate.GrowTo, t.Gate.Limit, 1)))
	}
}
