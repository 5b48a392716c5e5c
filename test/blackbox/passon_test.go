package blackbox

import (
	"bytes"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func inBothModes(t *testing.T, test func(t *testing.T, hook *fakehook.Hook, p *harness.Proxy)) {
	t.Parallel()
	for _, mode := range []string{"mode: enforce", "mode: observe"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			hook, p := start(t, patient, mode)
			test(t, hook, p)
		})
	}
}

func TestTraceHeadersArePassedOn(t *testing.T) {
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	inBothModes(t, func(t *testing.T, hook *fakehook.Hook, p *harness.Proxy) {
		for _, body := range [][]byte{harness.TokenReview("good-ann"), harness.AdmissionReview("u-1", 0)} {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, p.URL, bytes.NewReader(body))
			check(t, err)
			req.Header.Set("Traceparent", parent)
			req.Header.Set("Tracestate", "a=1")
			_, err = harness.Do(harness.NewClient(nil), req)
			check(t, err)
			equal(t, "traceparent", hook.Last().Header.Get("Traceparent"), parent)
			equal(t, "tracestate", hook.Last().Header.Get("Tracestate"), "a=1")
		}
	})
}

func TestRedirectWithinTheWebhookIsFollowed(t *testing.T) {
	inBothModes(t, func(t *testing.T, hook *fakehook.Hook, p *harness.Proxy) {
		client := newTokenClient(t, endpoint{url: p.URL}, "v1")
		for name, redirect := range map[string]fakehook.Reply{
			"relative": fakehook.Text(307, "").WithHeader("Location", "/moved/"),
			"absolute": fakehook.Text(308, "").WithHeader("Location", hook.URL+"/moved/"),
		} {
			hook.Set(func(c fakehook.Call) fakehook.Reply {
				if c.URL.Path != "/moved/" {
					return redirect
				}
				return fakehook.Healthy(c)
			})
			got := client.login("good-" + name)
			equal(t, "the user", got.User, name)
			equal(t, "requests by kube-apiserver", got.Requests, 1)
			equal(t, "an admission review", p.Post("/", harness.AdmissionReview("u-1", 2<<20)).Code, http.StatusOK)
		}
	})
}

func TestOtherRedirectsAreNotFollowed(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient)
	elsewhere := healthyHook(t)
	for name, tc := range map[string]struct {
		redirect fakehook.Reply
		calls    int
	}{
		"to another port": {fakehook.Text(307, "").WithHeader("Location", elsewhere.URL), 1},
		"to a GET":        {fakehook.Text(302, "").WithHeader("Location", "/moved"), 1},
		"in a loop":       {fakehook.Text(307, "").WithHeader("Location", "/"), 4},
	} {
		hook.Set(always(tc.redirect))
		before := hook.Calls()
		wantFailure(t, p.Token("good-"+name), "upstream_error")
		equal(t, "calls for a redirect "+name, hook.Calls()-before, tc.calls)
	}
	equal(t, "calls elsewhere", elsewhere.Calls(), 0)
}

// What is retried is what the real client retries when there is no proxy.
func TestRetriesMatchTheRealClients(t *testing.T) {
	t.Parallel()
	for _, status := range []int{404, 429, 500, 502, 503, 504} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			t.Parallel()
			hook, p := start(t, patient)
			var failing atomic.Bool
			hook.Set(func(c fakehook.Call) fakehook.Reply {
				if failing.Swap(false) {
					return fakehook.Text(status, "")
				}
				return fakehook.Healthy(c)
			})
			var users [2]string
			for i, url := range []string{hook.URL, p.URL} {
				failing.Store(true)
				users[i] = newTokenClient(t, endpoint{url: url}, "v1").login("good-ann").User
			}
			equal(t, "the user through the proxy", users[1], users[0])
		})
	}
}

func TestAdmissionIsRepeatedOnlyForRetryAfter(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		first   fakehook.Reply
		outcome string
		calls   int
		wait    time.Duration
	}{
		"a 500":                {fakehook.Text(500, ""), "upstream_error", 1, 0},
		"within the deadline":  {fakehook.Text(429, "").WithHeader("Retry-After", "1"), "forwarded", 2, time.Second},
		"past the deadline":    {fakehook.Text(503, "").WithHeader("Retry-After", "60"), "upstream_error", 1, 0},
		"on a status it voids": {fakehook.Text(400, "").WithHeader("Retry-After", "1"), "upstream_error", 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook, p := start(t, patient)
			var seen atomic.Bool
			hook.Set(func(c fakehook.Call) fakehook.Reply {
				if !seen.Swap(true) {
					return tc.first
				}
				return fakehook.Healthy(c)
			})
			began := time.Now()
			want(t, p.Post("/", harness.AdmissionReview("u-1", 0)), tc.outcome)
			equal(t, "calls", hook.Calls(), tc.calls)
			equal(t, "waited as asked", time.Since(began) >= tc.wait, true)
		})
	}
}
