package diagnosis

import (
	"fmt"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/review"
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
	seen, watched := t.Forecast, t.Watched.Truncate(time.Second)
	harm := fmt.Sprintf("Of %s in %s, it would have failed %d that the webhook answered", status.Count(seen.Reviews, "review"), watched, seen.WouldFailMore)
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

// Protection says who would stay in if a webhook died now. AddProcess completes it.
func Protection(s *stats.Snapshot) status.Protection {
	c, access := s.Settings.Cache, s.Settings.Authorization
	p := status.Protection{Summary: "Nobody would stay in."}
	gap := func(applies bool, reason status.GapReason, format string, args ...any) {
		if applies {
			p.Gaps = append(p.Gaps, status.Gap{Reason: reason, Detail: fmt.Sprintf(format, args...)})
		}
	}
	ever := s.Ever
	tokens := len(ever.Of(review.TokenReview)) > 0 || len(ever.Of(review.Unknown)) == len(ever)
	switch {
	case tokens && c.StaleFor > 0:
		p.StaleSeconds = (c.AllowTTL + c.StaleFor).Seconds()
		p.Summary = fmt.Sprintf("Each token that it has allowed would stay in until %s after it last did. New logins would fail.", c.AllowTTL+c.StaleFor)
	case tokens:
		gap(true, status.GapNoStale, "cache.staleFor is 0s, so no earlier allow is used. Set it to 10m.")
	case len(ever.Of(review.AccessReview)) > 0 && access.StaleFor > 0:
		p.StaleSeconds = (access.AllowTTL + access.StaleFor).Seconds()
		p.Summary = fmt.Sprintf("Each access that it has allowed would be allowed until %s after it last was.", access.AllowTTL+access.StaleFor)
	default:
		p.Summary = "No earlier answer would be used. onFailure and kube-apiserver's failurePolicy would decide."
	}
	if s.Observing() && p.StaleSeconds > 0 {
		p.Summary = "Nobody would stay in."
	}
	gap(s.Observing(), status.GapObserving, "Observe mode passes every failure on. Set mode: enforce.")
	const believed = "so if it denied everyone, they would be locked out at once"
	gap(tokens && s.Settings.Canary.TokenFile == "", status.GapNoCanary, "There is no canary, %s. Set canary.tokenFile.", believed)
	gap(tokens && s.Settings.Canary.TokenFile != "" && !s.CanaryProven, status.GapNoCanary, "The canary has not passed, %s. Check its token.", believed)
	gap(s.AlwaysNew > 0, status.GapAlwaysNew, "%s brought a new token each time, and would have no earlier allow.", status.Count(s.AlwaysNew, "user"))
	allows, remedy := s.Tokens.Allows, fmt.Sprint("maxAllows to ", 2*s.Tokens.Allows.Entries)
	if allows.Bytes > allows.MaxBytes/4*3 {
		remedy = fmt.Sprintf("maxBytes to %dMi", allows.MaxBytes>>19+1)
	}
	gap(allows.EarlyEvictions > 0, status.GapSmallCache, "The cache has pushed out %s too early. Set cache.%s.", status.Count(allows.EarlyEvictions, "allow"), remedy)
	return p
}
