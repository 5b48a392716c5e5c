package proxy

import (
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

// expired is past the default allowTTL, and within staleFor.
const expired = 2 * time.Minute

// signIn gives each token a standing allow that is no longer fresh.
func (r *rig) signIn(tokens ...string) {
	r.Helper()
	r.hook.set(allows(quick))
	for _, token := range tokens {
		r.expect(token, event.Allowed)
	}
	pass(expired)
}

// expectStanding finds out by an outage whether the token's allow is still held.
func (r *rig) expectStanding(token string, standing bool) {
	r.Helper()
	r.hook.set(broken())
	pass(11 * time.Second)
	if standing {
		r.expect(token, event.StaleAllow)
	} else {
		r.expect(token, event.UpstreamError)
	}
}

func TestTimelyDenialIsBelievedAndReplayedInItsForm(t *testing.T) {
	for name, denial := range map[string]reaction{
		"plain":        {status: 200, body: `{"status":{"authenticated":false}}`},
		"status.error": {status: 200, body: `{"status":{"error":"expired"}}`},
		"401":          {status: 401},
		"403":          {status: 403, body: `{"message":"expired"}`},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.start()
				r.signIn("ann")
				r.hook.set(replies(quick, denial.status, denial.body))
				first := r.check(r.ask(tokenReview("ann")), event.Denied)
				again := r.check(r.ask(tokenReview("ann")), event.CachedDenial)
				// The webhook's words may hold part of the token, so the cache keeps only the form.
				inForm := func(got result) bool {
					return got.Code == denial.status && (got.Code != 200 || strings.Contains(got.Body.String(), `"error"`) == strings.Contains(denial.body, `"error"`))
				}
				reasonGiven := strings.Contains(first.Body.String(), "expired") == strings.Contains(denial.body, "expired")
				if !inForm(first) || !inForm(again) || !reasonGiven || strings.Contains(again.Body.String(), "expired") {
					r.Errorf("HTTP %d %s, then HTTP %d %s", first.Code, first.Body, again.Code, again.Body)
				}
				r.expectStanding("ann", false)
			})
		})
	}
}

func TestLateDenialOfAStrangerIsRememberedAsAFailure(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.hook.set(denies(slow))
		r.expect("ann", event.Deadline)
		pass(slow)
		r.expect("ann", event.UnbelievedDenial, event.UnbelievedDenial)
		r.expectCalls("ann", 1)
		r.hook.set(allows(quick))
		pass(slow + 10*time.Second)
		r.expect("ann", event.Allowed)
	})
}

func TestLateDenialOfAStandingAllow(t *testing.T) {
	type step func(*rig)
	deniedLate := func(token string) step {
		return func(r *rig) {
			r.hook.set(denies(slow))
			r.expect(token, event.StaleAllow)
			pass(slow)
		}
	}
	allowed := func(body string) step {
		return func(r *rig) {
			r.hook.set(allows(quick))
			r.check(r.ask(body), event.Allowed)
		}
	}
	ann, bob, other := deniedLate("ann"), deniedLate("bob"), allowed(tokenReview("cy"))
	junk := func(r *rig) {
		r.hook.set(denies(slow))
		r.expect("junk", event.Deadline)
		pass(slow)
	}
	// The outage ends while the repeat is stalled in it.
	allowedDuringRepeat := func(r *rig) {
		r.hook.set(denies(slow))
		r.expect("ann", event.StaleAllow)
		other(r)
		pass(slow)
	}
	renewed := func(r *rig) { r.signIn("ann") }
	for name, tc := range map[string]struct {
		steps    []step
		believed bool
	}{
		"once":                                  {[]step{other, ann}, false},
		"repeated with nobody allowed":          {[]step{ann, ann, ann}, false},
		"repeated after another was allowed":    {[]step{ann, other, ann}, true},
		"the other was allowed only before":     {[]step{other, ann, ann}, false},
		"the other was allowed only meanwhile":  {[]step{ann, allowedDuringRepeat}, false},
		"the other is the same token":           {[]step{ann, allowed(`{"future":1,` + tokenReview("ann")[1:]), ann}, false},
		"another user was denied late too":      {[]step{ann, other, bob, ann}, false},
		"junk denied late casts no doubt":       {[]step{ann, other, junk, ann}, true},
		"an allow in between clears the record": {[]step{ann, other, renewed, ann}, false},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.start()
				r.signIn("ann", "bob")
				for _, step := range tc.steps {
					step(r)
				}
				r.expectStanding("ann", !tc.believed)
			})
		})
	}
}

func TestAccessVerdictsAreKeptApart(t *testing.T) {
	for status, want := range map[string][2]event.Outcome{
		`{"allowed":true}`:                             {event.Allowed, event.CachedAllow},
		`{"allowed":false,"denied":true}`:              {event.Denied, event.CachedDenial},
		`{"allowed":false}`:                            {event.NoOpinion, event.CachedNoOpinion},
		`{"allowed":true,"evaluationError":"partial"}`: {event.Forwarded, event.Forwarded},
	} {
		onFakeTime(t, func(r *rig) {
			r.start()
			r.hook.set(replies(quick, 200, `{"status":`+status+`}`))
			r.check(r.ask(accessReview("ann")), want[0])
			r.check(r.ask(accessReview("ann")), want[1])
			r.check(r.ask(accessReview("bob")), want[0])
		})
	}
}

// As a failure it would let the next authorizer allow the request.
func TestLateAccessDenialIsBelieved(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.hook.set(replies(slow, 200, `{"status":{"denied":true}}`))
		r.check(r.ask(accessReview("ann")), event.Denied)
		r.check(r.ask(accessReview("ann")), event.CachedDenial)
	})
}
