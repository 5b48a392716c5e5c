package proxy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/status/health"
)

func (r *rig) tokenFileSetting(key, token string) string {
	file := filepath.Join(r.TempDir(), key)
	if err := os.WriteFile(file, []byte(token+"\n"), 0o600); err != nil {
		r.Fatal(err)
	}
	return fmt.Sprintf("%s: {tokenFile: %q}", key, file)
}

func TestCanaryRenewedInAnOutageStillShields(t *testing.T) {
	for name, renew := range map[string]func(*rig, ...string){"by a reload": (*rig).reload, "by a restart": (*rig).start} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.stateDir = filepath.Join(r.TempDir(), "state")
				r.start(r.canarySetting())
				r.signIn("ann")
				r.hook.set(denies(quick))
				renew(r, r.tokenFileSetting("canary", "renewed"))
				for range 10 {
					r.expect("ann", event.StaleAllow)
					pass(10 * time.Second)
				}
			})
		})
	}
}

func TestWrongRenewedCanaryStopsShielding(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start(r.canarySetting())
		r.signIn("gone")
		r.hook.set(allows(quick).except("gone", denies(quick)).except("mistyped", denies(quick)))
		r.reload(r.tokenFileSetting("canary", "mistyped"))
		pass(time.Second)
		r.expect("bob", event.Allowed)
		pass(6 * time.Second)
		r.expect("gone", event.Denied)
		if r.logged("never passed") != 1 {
			r.Error("the wrong canary was not logged")
		}
	})
}

func TestCanaryIsArmedAtOnceBeforeAV1OnlyWebhook(t *testing.T) {
	for _, refusal := range []behaviour{replies(quick, 400, ""), replies(quick, 404, ""), replies(quick, 200, `{"apiVersion":"authentication.k8s.io/v1"}`)} {
		onFakeTime(t, func(r *rig) {
			r.hook.set(allows(quick).unless(about("v1beta1"), refusal))
			r.start(r.canarySetting())
			pass(2*quick + time.Millisecond)
			r.expectCondition(health.CanaryPasses, health.True)
		})
	}
}

func TestCallbackTokenHasASlotAndNoMore(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start(r.tokenFileSetting("callback", "own"), "limits: {maxConcurrent: 5}")
		var nodes []string
		for i := range 40 {
			nodes = append(nodes, fmt.Sprint("node-", i))
		}
		r.signIn(nodes[:20]...)
		r.hook.set(allows(2*time.Second).except("own", denies(quick)))
		for _, node := range nodes {
			r.beginAsking(tokenReview(node))
		}
		if got := r.check(r.ask(tokenReview("own")), event.Denied); got.took != quick || r.hook.mostAtOnce() != 5 {
			r.Errorf("the callback took %s, with %d calls at once", got.took, r.hook.mostAtOnce())
		}
	})
}

func TestStrayDenialEarnsItsFullTimeByRepeating(t *testing.T) {
	for name, tc := range map[string]struct {
		denial   behaviour
		settings []string
		brief    bool
	}{
		"a 401":                           {replies(quick, 401, ""), nil, true},
		"status.error":                    {replies(quick, 200, `{"status":{"error":"busy"}}`), nil, true},
		"one that kube-apiserver caches":  {denies(quick), nil, false},
		"a 401, with denyTTL set by hand": {replies(quick, 401, ""), []string{"cache: {denyTTL: 10s}"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(r *rig) {
				r.start(tc.settings...)
				r.hook.set(tc.denial)
				r.expect("ann", event.Denied, event.CachedDenial)
				if pass(time.Second); tc.brief {
					r.expect("ann", event.Denied)
				}
				pass(8 * time.Second)
				r.expect("ann", event.CachedDenial)
			})
		})
	}
}

func TestImageReviewFailsClosedIfAskedTo(t *testing.T) {
	const body = `{"kind":"ImageReview","apiVersion":"imagepolicy.k8s.io/v1alpha1","spec":{"namespace":"a"}}`
	onFakeTime(t, func(r *rig) {
		r.start("admission: {onFailure: deny}")
		r.hook.set(broken())
		got := r.check(r.ask(body), event.UpstreamError)
		if got.Code != 200 || !strings.HasPrefix(got.Body.String(), `{"kind":"ImageReview","apiVersion":"imagepolicy.k8s.io/v1alpha1","status":{"allowed":false`) {
			r.Errorf("HTTP %d %s", got.Code, got.Body)
		}
		r.expectCalls("", 5) // as kube-apiserver would have made
	})
}

func TestMaxBodySizeHoldsExactly(t *testing.T) {
	ofSize := func(size int) string { return admissionReview(size - len(admissionReview(0))) }
	onFakeTime(t, func(r *rig) {
		r.start("limits: {maxBodySize: 27Mi}")
		r.check(r.ask(ofSize(27<<20)), event.Forwarded)
		r.check(r.ask(ofSize(27<<20+1)), event.TooLarge)
		r.expectNothingHeld()
	})
}

func TestRenewedCanaryIsDisarmedOnlyByAnAnswerAboutItsToken(t *testing.T) {
	for status, armed := range map[int]bool{404: false, 429: true, 503: true} {
		onFakeTime(t, func(r *rig) {
			r.start(r.canarySetting())
			r.signIn("ann")
			r.hook.set(allows(quick).except("renewed", errs(status)))
			r.reload(r.tokenFileSetting("canary", "renewed"))
			pass(10 * time.Second)
			r.expect("bob", event.Allowed)
			pass(time.Minute)
			if got := r.parts().Canary.Armed(); got != armed {
				r.Errorf("after HTTP %d it is armed: %t", status, got)
			}
		})
	}
}
