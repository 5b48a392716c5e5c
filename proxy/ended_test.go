package proxy

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/memory"
)

func forAudience(token, audience string) string {
	return fmt.Sprintf(`{"kind":"TokenReview","apiVersion":"authentication.k8s.io/v1","spec":{"token":%q,"audiences":[%q]}}`, token, audience)
}

func annIn(groups string) behaviour {
	return replies(quick, 200, `{"status":{"authenticated":true,"user":{"username":"ann","groups":[`+groups+`]}}}`)
}

// kill restarts from the state file as it is now.
func (r *rig) kill(settings ...string) {
	r.Helper()
	file := filepath.Join(r.stateDir, "allows")
	saved := r.readFile(file)
	r.stop()
	if err := os.WriteFile(file, saved, 0o600); err != nil {
		r.Fatal(err)
	}
	r.start(settings...)
}

func (r *rig) startSaving(settings ...string) {
	r.stateDir = filepath.Join(r.TempDir(), "state")
	r.start(settings...)
}

func TestStaleAllowHoldsNoGroupThatANewerAnswerLacks(t *testing.T) {
	for name, then := range map[string]func(*rig){
		"at once":      func(*rig) {},
		"after a kill": func(r *rig) { r.kill() },
		"once the newer token is revoked": func(r *rig) {
			r.mustPurge(Subject{Token: "phone"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.startSaving()
				r.hook.set(annIn(`"staff"`))
				r.expect("tablet", event.Allowed)
				r.hook.set(annIn(`"admins","staff"`))
				r.expect("laptop", event.Allowed)
				pass(expired)
				r.hook.set(annIn(`"staff","other"`))
				r.expect("phone", event.Allowed)
				then(r)
				r.expectStanding("laptop", false)
				r.expectStanding("tablet", true)
			})
		})
	}
}

func TestTokensWithOtherGroupsKeepTheirHits(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		for _, project := range []string{"a", "b"} {
			r.hook.set(annIn(`"` + project + `"`))
			r.expect(project, event.Allowed)
		}
		r.expect("a", event.CachedAllow)
	})
}

func TestDenialEndsTheTokensAllowForEveryAudience(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.check(r.ask(forAudience("ann", "a")), event.Allowed)
		r.hook.set(denies(quick))
		r.check(r.ask(forAudience("ann", "b")), event.Denied)
		r.hook.set(down())
		r.check(r.ask(forAudience("ann", "a")), event.UpstreamError)
		r.hook.set(allows(quick))
		r.check(r.ask(forAudience("ann", "a")), event.Allowed)
		r.check(r.ask(forAudience("ann", "a")), event.CachedAllow)
	})
}

func TestCanaryWeighsADenialForAnotherAudience(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.startWithCanary(8, "ann")
		r.hook.set(denies(quick))
		r.check(r.ask(forAudience("ann", "b")), event.UnbelievedDenial)
		r.expect("ann", event.StaleAllow)
	})
}

func TestDenialOutlastsAKill(t *testing.T) {
	// With room for one, the allow is by then only in the file.
	for _, setting := range []string{"cache: {maxAllows: 10}", "cache: {maxAllows: 2}"} {
		onFakeTime(t, func(r *rig) {
			r.startSaving(setting)
			r.signIn("ann", "bob")
			r.expect("cy", event.Allowed)
			r.hook.set(denies(quick))
			r.expect("ann", event.Denied)
			r.kill()
			r.expectStanding("ann", false)
			r.expectStanding("bob", true)
		})
	}
}

func TestJunkIsNotWrittenToDisk(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.startSaving()
		r.signIn("ann")
		before := r.readFile(filepath.Join(r.stateDir, "allows"))
		r.hook.set(denies(quick))
		r.expect("junk", event.Denied)
		pass(time.Minute)
		if !bytes.Equal(before, r.readFile(filepath.Join(r.stateDir, "allows"))) {
			r.Error("the state file has changed")
		}
	})
}

func TestFailedSaveShowsAndBringsNothingBack(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.startSaving()
		r.signIn("ann")
		if err := os.MkdirAll(filepath.Join(r.stateDir, "allows.tmp", "full"), 0o700); err != nil {
			r.Fatal(err)
		}
		r.hook.set(denies(quick))
		r.expect("ann", event.Denied)
		pass(time.Minute)
		if got := r.proxy.State(); got.Error == "" || !got.FailingSince.After(got.LastSaved) {
			r.Errorf("the state is %+v", got)
		}
		r.start()
		r.expectStanding("ann", false)
	})
}

func TestDenialBetweenAChangeOfURLAndItsUndoing(t *testing.T) {
	const stale = "authorization: {staleFor: 10m}"
	for body, verdicts := range map[string][2]string{
		tokenReview("ann"):  {`{"authenticated":true}`, `{}`},
		accessReview("ann"): {`{"allowed":true}`, `{"denied":true,"evaluationError":"partial"}`},
	} {
		onFakeTime(t, func(r *rig) {
			r.start(stale)
			for i, host := range []string{"b.test", "a.test"} {
				r.hook.set(replies(quick, 200, `{"status":`+verdicts[i]+`}`))
				r.ask(body)
				r.host = host
				r.reload(stale)
			}
			r.hook.set(down())
			r.check(r.ask(body), event.UpstreamError)
		})
	}
}

func TestOneAuthorizerDoesNotEndTheNextOnesAllow(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.hook.set(permits(quick))
		r.check(r.serve(post(r.Context(), "/second", accessReview("ann"))), event.Allowed)
		r.hook.set(replies(quick, 200, `{"status":{}}`))
		r.check(r.serve(post(r.Context(), "/first", accessReview("ann"))), event.NoOpinion)
		r.check(r.serve(post(r.Context(), "/second", accessReview("ann"))), event.CachedAllow)
	})
}

func TestJoinerGetsNoAllowThatHasRunOut(t *testing.T) {
	for name, tc := range map[string]struct {
		cache  string
		expiry time.Duration
		want   event.Outcome
	}{
		"within its life":    {"cache: {allowTTL: 2s, staleFor: 1s}", time.Hour, event.Allowed},
		"past its life":      {"cache: {allowTTL: 1s, staleFor: 500ms}", time.Hour, event.Denied},
		"past the JWT's exp": {"cache: {allowTTL: 1m}", 2 * time.Second, event.Denied},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.start(tc.cache)
				r.hook.set(allows(2500 * time.Millisecond))
				token := jwt(fmt.Sprintf(`{"exp":%d}`, time.Now().Add(tc.expiry).Unix()), "sig")
				leader := r.beginAsking(tokenReview(token))
				pass(time.Second)
				r.hook.set(denies(quick))
				r.expect(token, tc.want)
				if got := <-leader; got.outcome != event.Allowed && got.outcome != tc.want {
					r.Errorf("the leader got %s", got.outcome)
				}
			})
		})
	}
}

func TestLateDenialLeavesALaterCallsAllow(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("deadline: 3s")
		r.hook.set(replies(6*time.Second, 200, `{"status":{"denied":true}}`))
		r.ask(accessReview("ann"))
		r.hook.set(permits(quick))
		r.check(r.ask(accessReview("ann")), event.Allowed)
		pass(4 * time.Second)
		r.check(r.ask(accessReview("ann")), event.CachedAllow)
	})
}

func TestLiftingARuleBringsNoAllowBack(t *testing.T) {
	for _, rule := range []string{"user: ANN", "prefix: an", fmt.Sprintf("tokenSHA256: %x", sha256.Sum256([]byte("ann")))} {
		for name, lift := range map[string]func(*rig, ...string){"a reload": (*rig).reload, "a kill": (*rig).kill} {
			t.Run(rule+", "+name, func(t *testing.T) {
				onFakeTime(t, func(r *rig) {
					r.startSaving()
					r.expect("ann", event.Allowed)
					r.expect("bob", event.Allowed)
					pass(30 * time.Second)
					r.reload("refuse: [{" + rule + "}]")
					lift(r)
					r.hook.set(down())
					r.expect("ann", event.UpstreamError)
					pass(expired)
					r.expect("bob", event.StaleAllow)
					r.signIn("ann")
					r.start()
					r.expectStanding("ann", true)
				})
			})
		}
	}
}

func TestRuleEndsTheAllowOfAReviewThatIsWaiting(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.hook.set(allows(time.Second))
		waiting := r.beginAsking(tokenReview("ann"))
		r.reload("refuse: [{prefix: an}]")
		r.check(<-waiting, event.Refused)
	})
}

func TestRulesHoldWhileObserving(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("mode: observe", "refuse: [{user: ANN}, {prefix: bo}]")
		for _, token := range []string{"ann", "bob"} {
			if got := r.check(r.ask(tokenReview(token)), event.Refused); !strings.Contains(got.Body.String(), `"authenticated":false`) {
				r.Errorf("%s got %s", token, got.Body)
			}
		}
		r.expectCalls("bob", 0)
		r.expect("cy", event.Forwarded)
	})
}

func TestAllowsOutliveTheirWebhooksNameAndEntry(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"a rename":          func(r *rig) { r.reload("name: new") },
		"a rename, offline": func(r *rig) { r.start("name: new") },
		"a longer path":     func(r *rig) { r.reload("name: new", "path: /v1") },
		"a removal, and a restart meanwhile": func(r *rig) {
			r.reload("name: other", "path: /other")
			pass(time.Minute)
			r.start("name: other", "path: /other")
			pass(time.Minute)
			r.reload("name: new")
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.startSaving("name: old")
				r.check(r.serve(post(r.Context(), "/v1", tokenReview("ann"))), event.Allowed)
				pass(expired)
				change(r)
				r.hook.set(down())
				r.check(r.serve(post(r.Context(), "/v1", tokenReview("ann"))), event.StaleAllow)
				pass(9 * time.Minute)
				r.check(r.serve(post(r.Context(), "/v1", tokenReview("ann"))), event.UpstreamError)
			})
		})
	}
}

func TestPurgeInAnotherCaseEndsAnAccessAllow(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.hook.set(permits(quick))
		r.check(r.ask(accessReview("Ann")), event.Allowed)
		r.mustPurge(Subject{User: "aNN"})
		r.check(r.ask(accessReview("Ann")), event.Allowed)
		r.check(r.ask(accessReview("Ann")), event.CachedAllow)
	})
}

func TestExplainSaysWhoIsInAndUntilWhen(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.hook.set(annIn(`"staff"`))
		sent := time.Now()
		r.expect("laptop", event.Allowed)
		for _, q := range []Subject{{User: "Ann"}, {Token: "laptop"}} {
			got := r.proxy.Explain(q)[0].Allows
			if len(got) != 1 || got[0].User != "ann" || got[0].Groups[0] != "staff" || !got[0].At.Equal(sent) ||
				!got[0].StaleUntil.Equal(sent.Add(11*time.Minute)) {
				r.Errorf("by %s: %+v", q, got)
			}
		}
		pass(expired)
		r.hook.set(denies(quick))
		r.expect("laptop", event.Denied)
		if got := r.proxy.Explain(Subject{Token: "laptop"})[0]; len(got.Allows) != 0 || !got.Setback.At.Equal(time.Now()) || !got.PurgedAt.IsZero() {
			r.Errorf("after a denial: %+v", got)
		}
	})
}

func TestAChangeOfPathBringsNoAllowBack(t *testing.T) {
	for name, end := range map[string]func(*rig){
		"a rule that goes with the old path": func(r *rig) { r.reload("name: hook", "refuse: [{user: ann}]") },
		"a lost group": func(r *rig) {
			r.hook.set(annIn(``))
			r.expect("phone", event.Allowed)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.start("name: hook")
				r.hook.set(annIn(`"admins"`))
				r.check(r.serve(post(r.Context(), "/v1", tokenReview("laptop"))), event.Allowed)
				pass(expired)
				end(r)
				r.reload("name: hook", "path: /v1")
				r.hook.set(down())
				r.check(r.serve(post(r.Context(), "/v1", tokenReview("laptop"))), event.UpstreamError)
			})
		})
	}
}

func TestWhatIsTooLargeToReadGetsPastNoRuleWhileObserving(t *testing.T) {
	padding := strings.Repeat(" ", memory.MaxCacheable)
	const ann = `{"status":{"authenticated":true,"user":{"username":"ann"}}}`
	for name, tc := range map[string]struct{ review, reply string }{
		"the review": {tokenReview("laptop") + padding, ann},
		"the reply":  {tokenReview("laptop"), ann + padding},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.start("mode: observe")
				r.hook.set(replies(quick, 200, tc.reply))
				r.check(r.ask(tc.review), event.Forwarded)
				r.reload("mode: observe", "refuse: [{user: ann}]")
				if got := r.ask(tc.review); strings.Contains(got.Body.String(), `"authenticated":true`) {
					r.Errorf("the refused user got in: %s", got.outcome)
				}
			})
		})
	}
}
