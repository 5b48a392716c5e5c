package blackbox

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func TestGetAndHeadPassThroughAndTheRestIsRefused(t *testing.T) {
	inBothModes(t, func(t *testing.T, hook *fakehook.Hook, p *harness.Proxy) {
		hook.Set(always(fakehook.Text(http.StatusInternalServerError, "up 0\n").WithHeader("Content-Type", "text/plain")))
		const target = "/apis/a%2Fb//v1/?timeout=1s&watch"
		for i, method := range []string{"GET", "GET", "HEAD"} {
			got := request(t, p, method, p.URL+target, "", http.Header{"Authorization": {"Bearer scraper"}, "Connection": {"Upgrade"}, "Upgrade": {"h2c"}})
			equal(t, "status", got.Code, http.StatusInternalServerError)
			equal(t, "has the body", string(got.Body) == "up 0\n", method == "GET")
			equal(t, "calls", hook.Calls(), i+1)
			equal(t, "the URL", hook.Last().URL.String(), target)
			equal(t, "the caller's credential", hook.Last().Header.Get("Authorization"), "Bearer scraper")
			equal(t, "an offer to tunnel", hook.Last().Header.Get("Upgrade"), "")
		}
		equal(t, "slots", p.Metric("breakwater_slots_peak") <= 1, true) // the monitor's own probe may have taken one
		equal(t, "reviews", p.Metric("breakwater_reviews_total"), 0)
		equal(t, "calls timed", p.Metric("breakwater_upstream_duration_seconds"), 0)

		for _, method := range []string{"PUT", "PATCH", "DELETE", "OPTIONS"} {
			got := request(t, p, method, p.URL, string(harness.TokenReview("good-ann")), nil)
			wantStatus(t, got, http.StatusMethodNotAllowed, "bad_method")
			equal(t, "Allow", got.Header.Get("Allow"), "GET, HEAD, POST")
		}
		wantStatus(t, p.Post("/", []byte("a=b")), http.StatusBadRequest, "bad_request")
		equal(t, "calls", hook.Calls(), 3)
	})
}

func TestGetsAreBoundedAndTakeNoReviewsSlot(t *testing.T) {
	t.Parallel()
	const bound = 64
	hook, p := start(t, patient, "limits: {maxConcurrent: 1}")
	gate := make(chan struct{})
	defer close(gate)
	hook.Set(func(c fakehook.Call) fakehook.Reply {
		if c.Kind == "" {
			return fakehook.Reply{Gate: gate}
		}
		return fakehook.Healthy(c)
	})
	for range bound {
		go func() { _, _ = harness.Get(p.Client, p.URL+"/metrics") }()
	}
	awaitInFlight(t, hook, bound)
	want(t, request(t, p, "GET", p.URL+"/metrics", "", nil), "at_capacity")
	want(t, p.Token("good-ann"), "allowed")
}

func TestNothingButReviewsGetsTheUpstreamsCredentials(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"mode: enforce", observe} {
		hook := healthyHook(t)
		config := harness.Config{Listen: "insecure: true", Webhooks: []harness.Webhook{{Upstream: "kubeconfig: hook.yaml", Settings: []string{mode}}}}
		server := url.URL{Scheme: "http", User: url.UserPassword("me", "pw"), Host: hook.Address}
		p := harness.Start(t, harness.Options{
			Config: config.YAML(), Files: harness.Files{"hook.yaml": []byte("clusters: [{cluster: {server: '" + server.String() + "'}}]")},
		})
		got := request(t, p, "GET", p.URL+"/metrics", "", nil)
		contains(t, "the message", wantStatus(t, got, http.StatusMethodNotAllowed, "bad_method").Message, "credentials")
		equal(t, "calls", hook.Calls(), 0)
	}
}

func TestUpstreamPathIsCalledAsKubeAPIServerWould(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"mode: enforce", observe} {
		hook := healthyHook(t)
		p := harness.Serve(t, hook.URL+"//v1//judge/", patient, mode)
		want(t, p.Post("/any", harness.AdmissionReview("u-1", 0)), "forwarded")
		equal(t, "a review's path", hook.Last().URL.Path, "/v1/judge")
		request(t, p, "GET", p.URL+"/metrics", "", nil)
		equal(t, "a GET's path", hook.Last().URL.Path, "/metrics")
	}
}
