package proxy

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

// neverFresh has each review reach the webhook.
const neverFresh = "cache: {allowTTL: 0s}"

// staleRounds returns how many times in a row each token gets a stale allow, up to limit,
// with something else happening in between.
func (r *rig) staleRounds(limit int, between func(), tokens ...string) (rounds int) {
	for ; rounds < limit; rounds++ {
		for _, token := range tokens {
			if r.ask(tokenReview(token)).outcome != event.StaleAllow {
				return rounds
			}
			pass(15 * time.Second)
		}
		between()
	}
	return rounds
}

func TestTokenThatAloneKeepsFailingHasBeenRefused(t *testing.T) {
	for name, tc := range map[string]struct {
		gone behaviour
		// want counts a late denial's stale allow, which is given before it comes.
		want int
	}{
		"500":                {broken(), 2},
		"404":                {replies(quick, 404, ""), 2},
		"422":                {replies(quick, 422, ""), 2},
		"a dropped call":     {func(question) reaction { return reaction{hangUp: true} }, 2},
		"a denial after 4 s": {denies(4 * time.Second), 2},
		"a quota":            {replies(quick, 429, ""), 10},
	} {
		for _, tokens := range [][]string{{"key-gone1"}, {"key-gone1", "key-gone2"}} {
			t.Run(fmt.Sprint(name, tokens), func(t *testing.T) {
				onFakeTime(t, func(r *rig) {
					r.start(neverFresh)
					r.signIn(tokens...)
					r.hook.set(allows(quick).except("key-gone", tc.gone))
					if got := r.staleRounds(10, func() { r.expect("key-bob", event.Allowed) }, tokens...); got != tc.want {
						r.Errorf("it stayed in for %d rounds, want %d", got, tc.want)
					}
				})
			})
		}
	}
}

func TestCanaryVouchesAgainstATokenThatFailsAlone(t *testing.T) {
	for want, tokens := range map[int][]string{2: {"ldap-ann"}, 10: {"ldap-ann", "ldap-bob"}} {
		onFakeTime(t, func(r *rig) {
			r.startWithCanary(8, tokens...)
			r.hook.set(allows(quick).except("ldap-", replies(quick, 404, "")))
			if got := r.staleRounds(10, func() {}, tokens...); got != want {
				r.Errorf("%v stayed in for %d rounds, want %d", tokens, got, want)
			}
		})
	}
}

func TestOnlyAPromptAllowOfTheFamilyVouches(t *testing.T) {
	for name, tc := range map[string]struct {
		node, other behaviour
		token       string
	}{
		"a slow allow":                  {denies(10 * time.Second), allows(12 * time.Second), "node-user"},
		"another family, late denials":  {denies(10 * time.Second), allows(quick), "keystone-"},
		"another family, prompt errors": {broken(), allows(quick), "keystone-"},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.start(neverFresh)
				r.signIn("node-0")
				r.hook.set(tc.other.except("node-0", tc.node))
				between := func() {
					r.ask(tokenReview(tc.token))
					pass(15 * time.Second)
				}
				if got := r.staleRounds(10, between, "node-0"); got != 10 {
					r.Errorf("the node was locked out after %d rounds", got)
				}
			})
		})
	}
}

func TestErrorsAtRandomRefuseNobody(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		users, random := named("user-", 30), rand.New(rand.NewPCG(1, 1))
		r.start(neverFresh)
		r.signIn(users...)
		for range 20 {
			for _, user := range users {
				r.hook.set(allows(quick))
				if random.IntN(4) == 0 {
					r.hook.set(down())
				}
				if got := r.ask(tokenReview(user)); got.Code != http.StatusOK {
					r.Fatalf("%s got %s", user, got.outcome)
				}
			}
		}
	})
}

func TestDenialFromAnOutageEndsWhenTheWebhookAllowsAgain(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		nodes := named("node-", 5)
		r.start()
		r.signIn(nodes...)
		r.hook.set(replies(quick, 401, ""))
		for range 3 {
			pass(2 * time.Second)
			for _, node := range nodes {
				r.expect(node, event.Denied, event.CachedDenial)
			}
		}
		r.hook.set(allows(quick).except("junk", replies(quick, 401, "")))
		r.expect("newcomer", event.Allowed)
		for _, node := range nodes {
			r.expect(node, event.Allowed)
		}

		// While others are allowed, a denial that repeats lasts.
		for _, want := range []event.Outcome{event.Denied, event.Denied, event.CachedDenial, event.CachedDenial} {
			r.expect(fmt.Sprint("user", time.Now().Unix()), event.Allowed)
			r.expect("junk", want)
			pass(2 * time.Second)
		}
	})
}

func TestLateDenialsForAnotherAudienceRefuseTheToken(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start(neverFresh)
		r.signIn("key-ann")
		r.hook.set(allows(quick).except("key-ann", denies(4*time.Second)))
		for range 2 {
			r.ask(forAudience("key-ann", "other"))
			pass(15 * time.Second)
			r.expect("key-bob", event.Allowed)
		}
		r.expectStanding("key-ann", false)
	})
}
