package proxy

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/memory"
)

func (r *rig) expectNothingHeld() {
	r.Helper()
	held := r.parts().Budgets
	for name, budget := range map[string]*memory.Budget{
		"requests": held.Requests, "calls": held.Calls, "bodies": held.Bodies, "waiting": held.Waiting, "replies": held.Replies,
	} {
		if used := budget.Used(); used != 0 {
			r.Errorf("%d bytes of %s are still held", used, name)
		}
	}
}

func TestEveryEndingGivesBackWhatItHeld(t *testing.T) {
	padding := strings.Repeat(" ", 4*memory.HeadSize)
	large := func(after time.Duration, status int) behaviour {
		return replies(after, status, `{"status":{"authenticated":true}}`+padding)
	}
	for _, mode := range []string{"mode: enforce", "mode: observe"} {
		for name, hook := range map[string]behaviour{
			"answered": large(quick, 200), "late": large(slow, 200), "failed": large(quick, 500), "timed out": large(time.Hour, 200),
			"cut off": func(question) reaction { return reaction{after: quick, hangUp: true} },
		} {
			t.Run(mode+" "+name, func(t *testing.T) {
				onFakeTime(t, func(r *rig) {
					r.start(mode, "limits: {maxConcurrent: 2, maxQueue: 1}")
					r.hook.set(hook)
					ctx, leave := context.WithCancel(r.Context())
					for _, body := range []string{admissionReview(0), tokenReview("ann"), tokenReview("bob"), tokenReview("cy"), "junk"} {
						r.begin(post(ctx, "/", body+padding))
						r.beginAsking(body + padding)
					}
					leave()
					pass(2 * time.Minute)
					r.expectNothingHeld()
				})
			})
		}
	}
}

// Each sender declares 16 MiB, and stops after the first bytes.
func (r *rig) fillBodies() (release func()) {
	rest, stopped := io.Pipe()
	for range 2 {
		req := post(r.Context(), "/", "")
		req.Body, req.ContentLength = io.NopCloser(io.MultiReader(strings.NewReader(admissionReview(memory.HeadSize)), rest)), 16<<20
		r.begin(req)
	}
	return func() { stopped.CloseWithError(io.ErrUnexpectedEOF) }
}

func TestLargeBodyWaitsForRoomAndSmallOnesDoNot(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		release := r.fillBodies()
		large := func() <-chan result { return r.begin(post(r.Context(), "/?timeout=10s", admissionReview(16<<20))) }
		refused := large()
		for _, body := range []string{admissionReview(100 << 10), admissionReview(1 << 20)} {
			if got := r.check(r.ask(body), event.Forwarded); got.took > quick {
				r.Errorf("a smaller review took %s", got.took)
			}
		}
		r.expect("ann", event.Allowed)
		if got := r.check(<-refused, event.AtCapacity); got.took < 3*time.Second || !strings.Contains(got.Body.String(), `"code":429`) {
			r.Errorf("after %s: %s", got.took, got.Body)
		}
		served := large()
		pass(time.Second)
		release()
		r.check(<-served, event.Forwarded)
		r.callers.Wait()
		r.expectNothingHeld()
	})
}

func TestReviewThatWeDelayedPastItsTimeIsRefused(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.hook.set(allows(8 * time.Second))
		release := r.fillBodies()
		waiting := r.begin(post(r.Context(), "/?timeout=10s", admissionReview(16<<20)))
		pass(4 * time.Second)
		release()
		if got := <-waiting; got.took >= 10*time.Second || !strings.Contains(got.Body.String(), `"code":429`) {
			r.Errorf("after %s: %s", got.took, got.Body)
		}
	})
}

func TestWebhookThatIsDownFollowsFailurePolicyThoughItsCallsFillTheRoom(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("breaker: {failures: 2}")
		r.hook.set(allows(time.Hour))
		ask := func(user string) <-chan result {
			return r.begin(post(r.Context(), "/?timeout=10s", admissionBy(user, "u-1")+strings.Repeat(" ", 16<<20)))
		}
		ask("ann")
		ask("bob")
		pass(11 * time.Second)
		if got := r.check(<-ask("cy"), event.CircuitOpen); got.Code != 503 {
			r.Errorf("HTTP %d %s", got.Code, got.Body)
		}
	})
}

// One claim stands in for thousands of waiting requests.
func TestCrowdShutsOutJunkAndThenStrangers(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.signIn("ann", "bob")
		crowd := r.parts().Budgets.Requests.Claim()
		takeUp := func(percent int64) {
			err := crowd.Grow(memory.OfProcess().Held() / 100 * percent)
			if err != nil {
				r.Fatal(err)
			}
		}
		r.hook.set(denies(quick))
		r.expect("junk", event.Denied)
		r.hook.set(allows(quick))
		pass(30 * time.Second)
		takeUp(60)
		r.expect("junk", event.AtCapacity)
		r.expect("newcomer", event.Allowed)
		takeUp(80)
		r.expect("stranger", event.AtCapacity)
		r.expect("ann", event.Allowed)
		takeUp(99)
		r.expect("ann", event.CachedAllow)
		r.expect("bob", event.StaleAllow)
		r.expect("stranger", event.AtCapacity)
		r.check(r.ask(tokenReview("ann")+strings.Repeat(" ", memory.HeadSize)), event.AtCapacity)
		r.check(r.ask(admissionReview(0)), event.AtCapacity)
		r.expectCalls("bob", 1)
		crowd.Release()
		r.expectNothingHeld()
	})
}

func TestOldestLateLoginMakesWayWhileObserving(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("mode: observe")
		crowd := r.parts().Budgets.Requests.Claim()
		defer crowd.Release()
		if err := crowd.Grow(memory.OfProcess().Held() / 100 * 80); err != nil {
			r.Fatal(err)
		}
		r.hook.set(allows(quick).except("hung", hangs()))
		older := r.beginAsking(tokenReview("hung-1"))
		pass(time.Second)
		newer := r.beginAsking(tokenReview("hung-2"))
		pass(4 * time.Second)
		if len(older) > 0 {
			r.Fatal("a login made way before it was late")
		}
		r.expect("ann", event.Forwarded)
		r.check(<-older, event.AtCapacity)
		if len(newer) > 0 {
			r.Error("two logins made way for one")
		}
		r.expect("bob", event.Forwarded)
		r.check(<-newer, event.AtCapacity)
	})
}
