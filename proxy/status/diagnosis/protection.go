package diagnosis

import (
	"fmt"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

// Protection says who would stay in if a webhook died now. AddProcess completes it.
func Protection(s *stats.Snapshot) status.Protection {
	c, access := s.Settings.Cache, s.Settings.Authorization
	p := status.Protection{Summary: "Nobody would stay in."}
	gap := func(applies bool, reason status.GapReason, format string, args ...any) {
		if applies {
			p.Gaps = append(p.Gaps, status.Gap{Reason: reason, Detail: fmt.Sprintf(format, args...)})
		}
	}
	ever := s.Ever()
	tokens := len(ever.Of(review.TokenReview)) > 0 || len(ever.Of(review.Unknown)) == len(ever.Reviews)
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
	gap(s.Callers.AlwaysNew > 0, status.GapAlwaysNew, "%s brought a new token each time, and would have no earlier allow.", count(s.Callers.AlwaysNew, "user"))
	allows, remedy := s.Tokens.Allows, fmt.Sprint("maxAllows to ", 2*s.Tokens.Allows.Entries)
	if allows.Bytes > allows.MaxBytes/4*3 {
		remedy = fmt.Sprintf("maxBytes to %dMi", allows.MaxBytes>>19+1)
	}
	gap(allows.EarlyEvictions > 0, status.GapSmallCache, "The cache has pushed out %s too early. Set cache.%s.", count(allows.EarlyEvictions, "allow"), remedy)
	return p
}
