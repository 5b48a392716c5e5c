package cli

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func TestStatusNamesAFloodAndTheRuleThatEndsIt(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	config := withSocket(hook.URL, "deadline: 20s")
	p := serve(t, config)
	wantOutcome(t, p, "good-bob", "allowed")
	p.Post("/", harness.AccessReview("alice"))
	var flood sync.WaitGroup
	for client := range 4 {
		flood.Go(func() {
			for i := range 175 {
				p.Token(fmt.Sprint("sha256~", marker, "-", client, "-", i))
			}
		})
	}
	flood.Wait()
	result := status(t, p)
	expect(t, result, 0, "test: A FLOOD")
	expect(t, run(t, "", "status", "--config", p.ConfigFile, "--busiest"), 0, "prefix sha256~", "user alice")

	open := run(t, "", "status", "--address", p.AdminURL)
	expect(t, open, 0, "test: A FLOOD", "ask over admin.socket")
	for _, text := range []string{open.Stdout, string(p.Admin("/status").Body), string(p.Admin("/metrics").Body)} {
		if strings.Contains(text, "sha256~") || strings.Contains(text, "alice") {
			t.Errorf("a name is on the admin address:\n%s", text)
		}
	}

	rule := regexp.MustCompile(`refuse: .*`).FindString(result.Stdout)
	p.Write(harness.Files{harness.ConfigName: []byte(config.YAML() + "  " + rule + "\n")})
	harness.Eventually(t, "the rule to apply", func() bool { return p.Token("sha256~"+marker+"-again").Outcome == "refused" })
	wantOutcome(t, p, "good-carol", "allowed")
}

func TestStatusListsTheBusiestInFull(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	p := serve(t, withSocket(hook.URL, "deadline: 20s"))
	user := "system:serviceaccount:a-namespace-with-a-long-name:crawler"
	p.Post("/", harness.AccessReview(user))
	p.Post("/validate%1b%5b2J", harness.AdmissionReview("uid", 1))
	expect(t, run(t, "", "status", "--config", p.ConfigFile, "--busiest"), 0, "user "+user, `path /validate\x1b[2J`)
}

func TestStatusBlamesAWebhookThatDeniesEveryoneAtOnce(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	p := serve(t, withSocket(hook.URL, "deadline: 20s", "cache: {allowTTL: 0s}"))
	for range 20 {
		wantOutcome(t, p, "good-alice", "allowed")
		wantOutcome(t, p, "good-bob", "allowed")
	}
	hook.Set(fakehook.Call.Deny)
	wantOutcome(t, p, "good-alice", "denied")
	expect(t, status(t, p), 0, "test: OK") // she may have been revoked
	wantOutcome(t, p, "good-bob", "denied")
	expect(t, status(t, p), 0, "test: THE WEBHOOK", "2 of which it had allowed before")

	cold := serve(t, withSocket(hook.URL, "deadline: 20s"))
	for _, user := range []string{"alice", "bob", "carol"} {
		wantOutcome(t, cold, "good-"+user, "denied")
	}
	expect(t, status(t, cold), 0, "test: EVERY TOKEN is being denied", "doctor --token-stdin")
}

// withCredential starts a proxy that proves itself to its webhook.
func withCredential(t *testing.T) (*harness.Proxy, *fakehook.Hook) {
	t.Helper()
	ca := certs.NewCA("webhook")
	hook := fakehook.Start(t, fakehook.Options{Cert: ca.Server()}, fakehook.Healthy)
	config := harness.Config{Listen: "insecure: true", Admin: "socket: admin.sock", Webhooks: []harness.Webhook{
		{Upstream: "kubeconfig: webhook.conf", Settings: []string{"deadline: 20s", "cache: {allowTTL: 0s}"}},
	}}
	p := harness.Start(t, harness.Options{Dir: shortDir(t), Config: config.YAML(), Files: harness.Files{
		"ca.crt": ca.PEM, "webhook.conf": kubeconfig("server: "+hook.URL+", certificate-authority: ca.crt", "token: "+marker),
	}})
	return p, hook
}

func unauthorized(fakehook.Call) fakehook.Reply {
	return fakehook.Text(http.StatusUnauthorized, "Unauthorized")
}

func TestStatusBlamesOurOwnCredential(t *testing.T) {
	t.Parallel()
	p, hook := withCredential(t)
	wantOutcome(t, p, "good-alice", "allowed")
	hook.Set(unauthorized)
	wantOutcome(t, p, "good-alice", "denied")
	expect(t, status(t, p), 0, "test: OUR CREDENTIAL", "upstream kubeconfig")

	hook.Set(func(c fakehook.Call) fakehook.Reply { return c.Deny().WithStatus(http.StatusUnauthorized) })
	wantOutcome(t, p, "bad-"+marker, "denied")
	expect(t, status(t, p), 0, "test: OK") // it read that review, so it accepts us
}

func TestStatusBlamesOurOwnCredentialAtAnAdmissionWebhook(t *testing.T) {
	t.Parallel()
	p, hook := withCredential(t)
	hook.Set(unauthorized)
	for i := range 5 {
		p.Post("/validate", harness.AdmissionReview(fmt.Sprint("uid", i), 1))
	}
	expect(t, status(t, p), 0, "test: OUR CREDENTIAL", "5 failed")
}

func TestStatusDoesNotBlameTheWebhookForExpiredTokensAlone(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	p := serve(t, withSocket(hook.URL, "deadline: 20s", "cache: {allowTTL: 1h}"))
	wantOutcome(t, p, "good-alice", "allowed")
	hook.Set(fakehook.Call.Deny)
	for i := range 10 {
		wantOutcome(t, p, fmt.Sprint("good-once", i), "denied")
		wantOutcome(t, p, "good-alice", "cached_allow")
	}
	expect(t, status(t, p), 0, "test: NEW TOKENS are being denied", "may only have expired")
}

func TestStatusBlamesFailedHandshakes(t *testing.T) {
	t.Parallel()
	ca := certs.NewCA("serving")
	pair, config := ca.Server(), withSocket(unused(t))
	config.Listen = "tls: {certFile: tls.crt, keyFile: tls.key}"
	p := harness.Start(t, harness.Options{
		Dir: shortDir(t), Config: config.YAML(), TLS: ca.ClientConfig(nil), Files: harness.Files{"tls.crt": pair.CertPEM, "tls.key": pair.KeyPEM},
	})
	expect(t, status(t, p), 0, "test: OK, but idle")
	distrustful := harness.NewClient(certs.NewCA("another").ClientConfig(nil))
	if _, err := harness.Post(t.Context(), distrustful, p.URL, harness.AdmissionReview("uid", 1)); err == nil {
		t.Fatal("the handshake succeeded")
	}
	harness.Eventually(t, "the failure to be counted", func() bool { return p.Metric("breakwater_handshakes_failing") == 1 })
	expect(t, status(t, p), 0, "test: TLS HANDSHAKES", "bad certificate", "caBundle")
}
