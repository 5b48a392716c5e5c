package proxy

import (
	"fmt"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

func TestStaleAllowEndsAtItsBound(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("cache: {allowTTL: 10s, staleFor: 1m}")
		bound := time.Now().Add(70 * time.Second) // from the sending, not the reply
		r.hook.set(allows(2 * time.Second))
		r.expect("ann", event.Allowed)
		r.hook.set(replies(0, 503, ""))
		pass(time.Until(bound) - time.Millisecond)
		r.expect("ann", event.StaleAllow)
		if got := r.status().Cache.StaleRunsOut; !got.Equal(bound) {
			r.Errorf("status says stale use ends at %s, want %s", got, bound)
		}
		pass(time.Millisecond)
		r.expect("ann", event.UpstreamError)
	})
}

func TestStaleAllowShortensTheWait(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("limits: {maxConcurrent: 1}")
		r.signIn("ann", "bob")
		r.hook.set(allows(time.Hour))
		for _, step := range []struct {
			why, token string
			want       time.Duration
		}{
			{"the call is given until the deadline", "ann", 3 * time.Second},
			{"a call that is already late is not waited for", "ann", 0},
			{"nor is a slot waited for any longer", "bob", 3 * time.Second},
		} {
			if got := r.check(r.ask(tokenReview(step.token)), event.StaleAllow); got.took != step.want {
				r.Errorf("%s: took %s, want %s", step.why, got.took, step.want)
			}
			pass(time.Millisecond)
		}
	})
}

func TestJWTExpiryEndsFreshAndStaleUse(t *testing.T) {
	for lifetime, before := range map[time.Duration]event.Outcome{10 * time.Second: event.CachedAllow, expired: event.StaleAllow} {
		onFakeTime(t, func(r *rig) {
			r.start()
			expiry := time.Now().Add(lifetime)
			token := jwt(fmt.Sprintf(`{"exp":%d}`, expiry.Unix()), "sig")
			r.expect(token, event.Allowed)
			r.hook.set(replies(0, 503, ""))
			pass(time.Until(expiry) - time.Millisecond)
			r.expect(token, before)
			pass(time.Millisecond)
			r.expect(token, event.UpstreamError)

			// The claim is unverified: it never overrules the webhook.
			r.hook.set(allows(quick))
			r.expect(token, event.Allowed, event.Allowed)
		})
	}
}

func TestAccessAllowIsStaleOnlyIfAskedFor(t *testing.T) {
	for staleFor, want := range map[string]event.Outcome{"0s": event.UpstreamError, "5m": event.StaleAllow} {
		onFakeTime(t, func(r *rig) {
			r.start("authorization: {staleFor: " + staleFor + "}")
			r.hook.set(replies(quick, 200, `{"status":{"allowed":true}}`))
			r.check(r.ask(accessReview("ann")), event.Allowed)
			r.hook.set(broken())
			pass(expired)
			r.check(r.ask(accessReview("ann")), want)
		})
	}
}
