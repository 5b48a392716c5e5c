package blackbox

import (
	"slices"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func TestEveryFormOfDenialIsBelievedAndReplayed(t *testing.T) {
	t.Parallel()
	const token = "good-revoked-7f3a9c"
	for name, deny := range map[string]fakehook.Script{
		"plain":          fakehook.Call.Deny,
		"status.error":   answering(`{"error":"unknown token ` + token + `"}`),
		"401 with JSON":  func(c fakehook.Call) fakehook.Reply { return c.Deny().WithStatus(401) },
		"403 with text":  always(fakehook.Text(403, "bad token "+token).WithHeader("Content-Type", "text/plain")),
		"400 with none":  always(fakehook.Text(400, "")),
		"401 that lies":  func(c fakehook.Call) fakehook.Reply { return c.Allow("alice").WithStatus(401) },
		"the wrong case": answering(`{"Authenticated":true,"user":{"username":"alice"}}`),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook, p := start(t, patient, "cache: {allowTTL: 0s, denyTTL: 2s}", "breaker: {failures: 1, openFor: 10m}")
			want(t, p.Token(token), "allowed")
			hook.Set(deny)
			first := want(t, p.Token(token), "denied")
			replay := want(t, p.Token(token), "cached_denial")
			direct, err := harness.Post(t.Context(), p.Client, hook.URL, harness.TokenReview(token))
			check(t, err)
			for _, got := range []harness.Response{first, replay} {
				equal(t, "HTTP status", got.Code, direct.Code)
				equal(t, "has status.error", strings.Contains(string(got.Body), `"error"`), strings.Contains(string(direct.Body), `"error"`))
				equal(t, "echoes the token", strings.Contains(string(got.Body), token), false)
			}
			equal(t, "open circuits", p.Metric("breakwater_circuit_state"), 0)

			// An allow that had survived would come back here as a stale one.
			hook.Set(fakehook.Broken)
			awaitOutcome(t, p, token, "upstream_error")
		})
	}
}

func TestDenyStatusesAreConfigurable(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, always(fakehook.Text(404, "")))
	p := harness.Start(t, harness.Options{Config: harness.Config{Webhooks: []harness.Webhook{{
		URL: hook.URL, Upstream: "denyStatuses: [404]", Settings: []string{patient},
	}}}.YAML()})
	equal(t, "HTTP status", want(t, p.Token("a"), "denied").Code, 404)
	want(t, p.Post("/", harness.AccessReview("alice")), "upstream_error")
	hook.Set(always(fakehook.Text(401, "")))
	want(t, p.Token("b"), "upstream_error")
}

// denyLate has the webhook deny a token after the deadline. It returns what the
// caller was told, once the denial has been weighed and stored.
func denyLate(t *testing.T, hook *fakehook.Hook, p *harness.Proxy, token string) harness.Response {
	t.Helper()
	late := p.Metric("breakwater_upstream_late_calls_total")
	gate := hold(hook, fakehook.Call.Deny)
	got := p.Token(token)
	awaitMetric(t, p, late+1, "breakwater_upstream_late_calls_total")
	// kube-apiserver does not repeat a 503, and it is evidence of no verdict.
	hook.Set(always(fakehook.Text(503, "")))
	defer hook.Set(fakehook.Healthy)
	calls := hook.CallsFor(token)
	close(gate)
	awaitMetric(t, p, 0, "breakwater_slots_in_use")
	// The slot is freed before the verdict is stored. Until then a review of the
	// token joins the same call, so it neither makes one nor learns of the denial.
	p.Eventually("the late denial is stored", func() bool {
		outcome := p.Token(token).Outcome
		return hook.CallsFor(token) > calls || slices.Contains([]string{"denied", "cached_denial", "unbelieved_denial"}, outcome)
	})
	return got
}

// standing reports whether a token would be let in during an outage. It needs
// alwaysAsk and noBreaker.
func standing(hook *fakehook.Hook, p *harness.Proxy, token string) bool {
	hook.Set(fakehook.Broken)
	defer hook.Set(fakehook.Healthy)
	// Only a call that failed shows the entry as the last denial left it.
	before := hook.CallsFor(token)
	var got harness.Response
	p.Eventually("a review of the token reaches the webhook", func() bool { got = p.Token(token); return hook.CallsFor(token) > before })
	return got.Outcome == "stale_allow"
}

func TestLateDenialOfAStrangerIsRememberedButAnsweredAsAFailure(t *testing.T) {
	t.Parallel()
	hook, p := start(t, "deadline: 300ms", "cache: {denyTTL: 10m}")
	want(t, denyLate(t, hook, p, "good-alice"), "deadline")
	wantFailure(t, p.Token("good-alice"), "unbelieved_denial")
	equal(t, "calls", hook.Calls(), 1)
}

func TestLateDenialOfAStandingAllow(t *testing.T) {
	t.Parallel()
	// Each letter is a step: a late denial of Alice or of Bob, or an allow of Carol.
	for steps, believed := range map[string]bool{"A": false, "AA": false, "CAA": false, "ACA": true, "ACBA": false, "ABCA": true} {
		t.Run(steps, func(t *testing.T) {
			t.Parallel()
			hook := healthyHook(t)
			config := harness.Simple(hook.URL, hasty, alwaysAsk, noBreaker)
			config.Webhooks[0].Upstream = "attempts: 1" // a hedge that is let go with the first call would be timely
			p := harness.Start(t, harness.Options{Config: config.YAML()})
			want(t, p.Token("good-A"), "allowed")
			want(t, p.Token("good-B"), "allowed")
			for _, step := range steps {
				if step == 'C' {
					want(t, p.Token("good-C"), "allowed")
				} else {
					want(t, denyLate(t, hook, p, "good-"+string(step)), "stale_allow")
				}
			}
			equal(t, "Alice is still in", standing(hook, p, "good-A"), !believed)
		})
	}
}

func TestRefuseRulesCostNoCall(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient, `refuse: [{issuer: "https://kubernetes.default.svc.cluster.local"}, {prefix: "good-old-"}]`)
	for _, version := range versions() {
		client := newTokenClient(t, endpoint{url: p.URL}, version)
		for _, token := range []string{harness.ServiceAccountJWT("builder"), "good-old-alice"} {
			equal(t, "a denial, not an error", client.login(token), login{Requests: 1})
		}
	}
	equal(t, "HTTP status", want(t, p.Token("good-old-alice"), "refused").Code, 200)
	equal(t, "calls", hook.Calls(), 0)

	want(t, p.Token("good-good-old-alice"), "allowed")
	want(t, p.Token(harness.JWT(`{"iss":"https://kubernetes.default.svc.cluster.local.example"}`)), "denied")
	want(t, p.Token("not.a.jwt"), "denied")
}
