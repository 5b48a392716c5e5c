package blackbox

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// wantStatus checks the body of a reply that Breakwater wrote itself.
func wantStatus(t *testing.T, got harness.Response, code int, outcome string) metav1.Status {
	t.Helper()
	want(t, got, outcome)
	var status metav1.Status
	check(t, json.Unmarshal(got.Body, &status))
	if got.Code != code || int(status.Code) != code || status.Kind != "Status" || status.Message == "" {
		t.Errorf("got %v\nwant %d with a Status that names the cause", got, code)
	}
	equal(t, "Retry-After", got.Header.Get("Retry-After"), "")
	return status
}

// wantFailure checks the one reply that kube-apiserver neither caches nor repeats.
func wantFailure(t *testing.T, got harness.Response, outcome string) {
	t.Helper()
	status := wantStatus(t, got, http.StatusServiceUnavailable, outcome)
	equal(t, "reason", status.Reason, metav1.StatusReasonServiceUnavailable)
}

func TestWebhookFaultsBecomeThePlain503(t *testing.T) {
	t.Parallel()
	const allow = `"status":{"authenticated":true,"user":{"username":"alice"}}`
	elsewhere := healthyHook(t)
	hook, p := startWithoutRetries(t, patient, noBreaker)
	client := newTokenClient(t, endpoint{url: p.URL}, "v1")
	for name, reply := range map[string]fakehook.Reply{
		"500":             fakehook.Text(500, `{`+allow+`}`),
		"502":             fakehook.Text(502, "<html>Bad Gateway</html>"),
		"503 Retry-After": fakehook.Text(503, "").WithHeader("Retry-After", "1"),
		"429 Retry-After": fakehook.Text(429, "").WithHeader("Retry-After", "1"),
		"404":             fakehook.Text(404, "not found"),
		"207":             fakehook.Text(207, `{`+allow+`}`),
		"redirect":        fakehook.Text(307, "").WithHeader("Location", elsewhere.URL),
		"empty":           fakehook.Text(200, ""),
		"html":            fakehook.Text(200, "<html>Sign in</html>"),
		"cut short":       fakehook.Text(200, `{`+allow),
		"wrong type":      fakehook.Text(200, `{"status":{"authenticated":"true"}}`),
		"another kind":    fakehook.Text(200, `{"kind":"Pod","apiVersion":"v1",`+allow+`}`),
		"another version": fakehook.Text(200, `{"kind":"TokenReview","apiVersion":"authentication.k8s.io/v1beta1",`+allow+`}`),
	} {
		t.Run(name, func(t *testing.T) {
			hook.Set(always(reply))
			before := hook.Calls()
			wantFailure(t, p.Token("good-"+name), "upstream_error")
			equal(t, "kube-apiserver's view", client.login("good-"+name), login{Failed: true, Requests: 1})
			equal(t, "calls for two reviews", hook.Calls()-before, 2)

			hook.Set(fakehook.Healthy)
			equal(t, "user once the fault has passed", client.login("good-"+name).User, name)
		})
	}
	equal(t, "calls that followed the redirect", elsewhere.Calls(), 0)
}

func TestSlowButCorrectWebhookLetsANewUserInOnARetry(t *testing.T) {
	t.Parallel()
	hook, p := start(t, "deadline: 300ms")
	gate := hold(hook, fakehook.Healthy)
	client := newTokenClient(t, endpoint{url: p.URL}, "v1beta1")
	equal(t, "the first try", client.login("good-alice"), login{Failed: true, Requests: 1})
	awaitMetric(t, p, 1, "breakwater_upstream_late_calls_total")
	close(gate)
	awaitMetric(t, p, 1, "breakwater_cache_entries", "cache=allows")
	equal(t, "the retry", client.login("good-alice").User, "alice")
	equal(t, "calls", hook.Calls(), 1)
}

func TestDeadlineIsTheShorterOfOursAndTheCallers(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ deadline, path string }{
		"ours":         {"deadline: 500ms", "/?timeout=30s"},
		"the caller's": {patient, "/?timeout=1s"},
		"unreadable":   {"deadline: 500ms", "/?timeout=soon"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook, p := start(t, c.deadline)
			hook.Set(fakehook.Hung)
			got := p.Post(c.path, harness.TokenReview("good-alice"))
			wantFailure(t, got, "deadline")
			if got.Took < 500*time.Millisecond || got.Took > 10*time.Second {
				t.Errorf("answered after %v", got.Took)
			}
		})
	}
}

func TestCircuitOpensOnLoginsAndNotOnJunk(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient, alwaysAsk, "breaker: {failures: 3, openFor: 200ms}")
	want(t, p.Token("good-node"), "allowed")
	hook.Set(fakehook.Broken)
	state := func() float64 { return p.Metric("breakwater_circuit_state", "kind=TokenReview", "flow=known") }
	for _, name := range []string{"a", "b", "c"} {
		want(t, p.Token(harness.ServiceAccountJWT(name)), "upstream_error")
	}
	equal(t, "the circuit after junk has failed", state(), 0)
	for _, review := range tokenReviews("good", 3) {
		want(t, p.Post("/", review), "upstream_error")
	}
	if state() == 0 {
		t.Error("the circuit is still closed")
	}
	awaitLog(t, p, "circuit opened", "TokenReview")
	want(t, p.Token("good-node"), "stale_allow")

	hook.Set(fakehook.Healthy)
	harness.Eventually(t, "the circuit closes", func() bool {
		p.Token("good-node")
		return state() == 0
	})
	want(t, p.Token("good-newcomer"), "allowed")
}

func TestLateCallsOpenTheCircuitAndALateAllowClosesIt(t *testing.T) {
	t.Parallel()
	hook, p := start(t, "deadline: 500ms", "breaker: {failures: 3, openFor: 10m}")
	gate := hold(hook, fakehook.Healthy)
	wantAll(t, send(t.Context(), p, "/", tokenReviews("good", 3)...), "deadline")
	awaitMetric(t, p, 2, "breakwater_circuit_state", "flow=new")
	awaitInFlight(t, hook, 3)
	wantFailure(t, p.Token("good-newcomer"), "circuit_open")
	equal(t, "calls", hook.Calls(), 3)

	close(gate)
	awaitMetric(t, p, 0, "breakwater_circuit_state", "flow=new")
}

func TestDenialsAreNotFailures(t *testing.T) {
	t.Parallel()
	_, p := start(t, patient, "breaker: {failures: 1, openFor: 10m}")
	for _, review := range tokenReviews("junk", 20) {
		want(t, p.Post("/", review), "denied")
	}
	equal(t, "open circuits", p.Metric("breakwater_circuit_state"), 0)
}
