package blackbox

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// purgeURL is for socketClient, which ignores its host.
const purgeURL = "http://admin/purge"

func socketClient(p *harness.Proxy) *http.Client {
	return &http.Client{Timeout: harness.Patience, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(p.Dir, "admin.sock"))
		},
	}}
}

type purged struct {
	Allows     int    `json:"allows"`
	Denials    int    `json:"denials"`
	StateError string `json:"stateError"`
}

func purge(t *testing.T, p *harness.Proxy, selector string) purged {
	t.Helper()
	got, err := harness.Post(t.Context(), socketClient(p), purgeURL, []byte(selector))
	check(t, err)
	if got.Code != http.StatusOK {
		t.Fatalf("purging %s: %v", selector, got)
	}
	var result purged
	check(t, json.Unmarshal(got.Body, &result))
	return result
}

// selectors all match the token good-alice.
func selectors() map[string]string {
	return map[string]string{"user": `{"user":"alice"}`, "token": `{"token":"good-alice"}`, "all": `{"all":true}`}
}

func TestPurgeOutlastsAKill(t *testing.T) {
	t.Parallel()
	for name, selector := range selectors() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook := healthyHook(t)
			options := stateful(t, hook)
			p := harness.Start(t, options)
			want(t, p.Token("good-alice"), "allowed")
			want(t, p.Post("/another-path", harness.TokenReview("good-alice")), "allowed")
			want(t, p.Token("good-bob"), "allowed")
			check(t, p.Stop())

			p = harness.Start(t, options)
			equal(t, "purged", purge(t, p, selector), purged{Allows: map[string]int{"user": 2, "token": 2, "all": 3}[name]})
			equal(t, "Alice is in", standing(hook, p, "good-alice"), false)
			p.Kill()
			p = harness.Start(t, options)
			equal(t, "Alice is in after a restart", standing(hook, p, "good-alice"), false)
			equal(t, "Bob is in after a restart", standing(hook, p, "good-bob"), name != "all")
		})
	}
}

func TestReplyInFlightCannotUndoAPurge(t *testing.T) {
	t.Parallel()
	for name, selector := range selectors() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook := healthyHook(t)
			p := harness.Start(t, stateful(t, hook))
			gate := hold(hook, fakehook.Healthy)
			before := send(t.Context(), p, "/", harness.TokenReview("good-alice"))
			awaitInFlight(t, hook, 1)
			hook.Set(fakehook.Broken)
			purge(t, p, selector)

			// A review that starts after the purge must not share the earlier answer.
			after := send(t.Context(), p, "/", harness.TokenReview("good-alice"))
			harness.Eventually(t, "it has arrived", func() bool { return len(after) > 0 || p.Metric("breakwater_held_requests") == 2 })
			close(gate)
			<-before
			equal(t, "user", (<-after).User(), "")
			awaitMetric(t, p, 0, "breakwater_slots_in_use")
			want(t, p.Token("good-alice"), "upstream_error")
		})
	}
}

func TestPurgeEndsTheStaleAllowOfAWaitingReview(t *testing.T) {
	t.Parallel()
	hook := healthyHook(t)
	p := harness.Start(t, stateful(t, hook, alwaysAsk))
	want(t, p.Token("good-alice"), "allowed")
	gate := hold(hook, fakehook.Broken)
	waiting := send(t.Context(), p, "/", harness.TokenReview("good-alice"))
	awaitInFlight(t, hook, 1)
	purge(t, p, `{"user":"alice"}`)
	close(gate)
	wantAll(t, waiting, "upstream_error")
}

func TestPurgeByUserClearsAccessReviews(t *testing.T) {
	t.Parallel()
	p := harness.Start(t, stateful(t, healthyHook(t), "authorization: {allowTTL: 10m}"))
	wantAll(t, send(t.Context(), p, "/", accessReviews("user", 2)...), "allowed")
	equal(t, "purged", purge(t, p, `{"user":"user-0"}`), purged{Allows: 1})
	want(t, p.Post("/", harness.AccessReview("user-0")), "allowed")
	want(t, p.Post("/", harness.AccessReview("user-1")), "cached_allow")
}

func TestOnlyTheSocketPurges(t *testing.T) {
	t.Parallel()
	p := harness.Start(t, stateful(t, healthyHook(t)))
	equal(t, "the socket's mode", permissions(t, filepath.Join(p.Dir, "admin.sock")), 0o600)
	want(t, p.Token("good-alice"), "allowed")
	equal(t, "the admin port's refusal", request(t, p, "POST", p.AdminURL+"/purge", `{"all":true}`, nil).Code/100, 4)
	for _, selector := range []string{`{}`, `{"user":""}`, `all`} {
		got, err := harness.Post(t.Context(), socketClient(p), purgeURL, []byte(selector))
		check(t, err)
		equal(t, "the reply to "+selector, got.Code, http.StatusBadRequest)
	}
	want(t, p.Token("good-alice"), "cached_allow")
}
