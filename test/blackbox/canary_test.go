package blackbox

import (
	"testing"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

const (
	canary     = "good-canary"
	withCanary = "canary: {tokenFile: canary.token}"
)

func serveWithCanary(t *testing.T, hook *fakehook.Hook, token string, settings ...string) *harness.Proxy {
	t.Helper()
	return harness.Start(t, harness.Options{
		Config: harness.Simple(hook.URL, append(settings, withCanary, alwaysAsk, noBreaker)...).YAML(),
		Files:  harness.Files{"canary.token": []byte(token + "\n")},
	})
}

func denyAllButCanary(c fakehook.Call) fakehook.Reply {
	if c.Token == canary {
		return fakehook.Healthy(c)
	}
	return c.Deny()
}

func TestCanaryTellsAnOutageFromARevocation(t *testing.T) {
	t.Parallel()
	hook := healthyHook(t)
	// With one slot, a canary asked before the denial's slot was freed would wait for ever.
	p := serveWithCanary(t, hook, canary, patient, "limits: {maxConcurrent: 1, maxQueueWait: 20s}")
	awaitCondition(t, p, "CanaryPasses", "True")
	want(t, p.Token("good-alice"), "allowed")

	hook.Set(func(c fakehook.Call) fakehook.Reply { return c.Deny().WithStatus(401) })
	for range 3 {
		equal(t, "user", want(t, p.Token("good-alice"), "stale_allow").User(), "alice")
	}
	equal(t, "a stranger's user", p.Token("good-stranger").User(), "")
	equal(t, "the cause", p.Metric("breakwater_stale_answers_total", "cause=unbelieved_denial"), 3)

	hook.Set(denyAllButCanary)
	want(t, p.Token("good-alice"), "denied")
	equal(t, "still in", standing(hook, p, "good-alice"), false)
	equal(t, "peak at the webhook", hook.Peak(), 1)
}

func TestCanaryConfirmsALateDenial(t *testing.T) {
	t.Parallel()
	hook := healthyHook(t)
	p := serveWithCanary(t, hook, canary, hasty)
	awaitCondition(t, p, "CanaryPasses", "True")
	want(t, p.Token("good-alice"), "allowed")
	gate := hold(hook, denyAllButCanary)
	want(t, p.Token("good-alice"), "stale_allow")
	awaitMetric(t, p, 1, "breakwater_upstream_late_calls_total")
	close(gate)
	harness.Eventually(t, "the allow is gone", func() bool { return p.Status().Webhooks[0].Cache.Allows == 0 })
}

func TestCanaryCallsAreMergedAndCountAgainstTheCap(t *testing.T) {
	t.Parallel()
	const users = 30
	hook := healthyHook(t)
	p := serveWithCanary(t, hook, canary, patient, "limits: {maxConcurrent: 4, maxQueueWait: 25s}")
	awaitCondition(t, p, "CanaryPasses", "True")
	wantAll(t, send(t.Context(), p, "/", tokenReviews("good", users)...), "allowed")

	gate := make(chan struct{})
	hook.Set(func(c fakehook.Call) fakehook.Reply {
		if c.Token == canary {
			return c.Deny().Until(gate)
		}
		return c.Deny()
	})
	calls, canaries := hook.Calls(), hook.CallsFor(canary)
	replies := send(t.Context(), p, "/", tokenReviews("good", users)...)
	harness.Eventually(t, "every user was denied and only the canary holds a slot", func() bool {
		asked := hook.CallsFor(canary) - canaries
		return hook.Calls()-calls-asked == users && asked > 0 && p.Metric("breakwater_slots_in_use") == float64(asked)
	})
	close(gate)
	wantAll(t, replies, "stale_allow")
	// One was under way, one follows the later denials, and a routine check may fall between.
	if asked := hook.CallsFor(canary) - canaries; asked > 4 {
		t.Errorf("%d denials cost %d canary calls", users, asked)
	}
	if hook.Peak() > 4 {
		t.Errorf("the webhook had %d calls at once", hook.Peak())
	}
}

func TestCanaryThatNeverPassedIsLoudAndShieldsNobody(t *testing.T) {
	t.Parallel()
	hook := healthyHook(t)
	p := serveWithCanary(t, hook, "mistyped", patient)
	awaitCondition(t, p, "CanaryPasses", "Progressing", "False")
	harness.Eventually(t, "the log warns of it", func() bool {
		return len(logged(p, "canary", `"warn"`))+len(logged(p, "canary", `"error"`)) > 0
	})
	want(t, p.Token("good-alice"), "allowed")
	hook.Set(fakehook.Call.Deny)
	want(t, p.Token("good-alice"), "denied")

	hook.Set(fakehook.Healthy)
	p.Write(harness.Files{"canary.token": []byte(canary)})
	awaitCondition(t, p, "CanaryPasses", "True")
}
