package blackbox

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// fromFlags serves with no config file.
func fromFlags(flags ...string) []string {
	return append([]string{"serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}, flags...)
}

func fromKubeconfig(settings ...string) harness.Config {
	return harness.Config{Webhooks: []harness.Webhook{{Upstream: "kubeconfig: kubeconfig", Settings: settings}}}
}

func TestMutualTLSOnBothSides(t *testing.T) {
	t.Parallel()
	front, back := certs.NewCA("front"), certs.NewCA("back")
	hook := fakehook.Start(t, fakehook.Options{Cert: back.Server(), ClientCA: back}, fakehook.Healthy)
	config := fromKubeconfig(patient)
	config.Listen = mutualTLS
	options := secured(front, config)
	options.Files["kubeconfig"] = endpoint{url: hook.URL + "/review", ca: back, client: back.Client("breakwater")}.kubeconfig(t)
	p := harness.Start(t, options)

	for name, client := range map[string]*certs.Pair{"no certificate": nil, "a foreign certificate": back.Client("other")} {
		got := newTokenClient(t, endpoint{url: p.URL, ca: front, client: client}, "v1").login("good-alice")
		equal(t, "let in with "+name, got.OK, false)
	}
	equal(t, "calls", hook.Calls(), 0)

	client := newTokenClient(t, endpoint{url: p.URL, ca: front, client: front.Client("apiserver")}, "v1")
	equal(t, "user", client.login("good-alice").User, "alice")
	equal(t, "certificate at the webhook", hook.Last().ClientName, "breakwater")
	equal(t, "path at the webhook", hook.Last().URL.Path, "/review")
	equal(t, "protocol at the webhook", hook.Last().Proto, "HTTP/2.0")
	want(t, p.Post("/", harness.AdmissionReview("u-1", 0)), "forwarded")
	equal(t, "protocol for admission, which a Service must spread", hook.Last().Proto, "HTTP/1.1")
	equal(t, "protocol at the listener", p.Token("good-alice").Proto, "HTTP/2.0")
	for _, certificate := range []string{"serving", "upstream", "upstream_client"} {
		harness.Eventually(t, "the expiry of "+certificate+" is known", func() bool {
			return p.Metric("breakwater_certificate_expiry_timestamp_seconds", "certificate="+certificate) > float64(time.Now().Unix())
		})
	}
}

func TestUpstreamCertificateIsVerified(t *testing.T) {
	t.Parallel()
	ca := certs.NewCA("webhook")
	named := ca.Issue(certs.Spec{Hosts: []string{"webhook.example"}})
	for name, c := range map[string]struct {
		cert         *certs.Pair
		tls, outcome string
	}{
		"trusted":        {ca.Server(), "tls: {caFile: ca.crt}", "allowed"},
		"by serverName":  {named, "tls: {caFile: ca.crt, serverName: webhook.example}", "allowed"},
		"another name":   {named, "tls: {caFile: ca.crt}", "upstream_error"},
		"another issuer": {certs.NewCA("other").Server(), "tls: {caFile: ca.crt}", "upstream_error"},
		"no caFile":      {ca.Server(), "", "upstream_error"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook := fakehook.Start(t, fakehook.Options{Cert: c.cert, HTTP1Only: true}, fakehook.Healthy)
			p := harness.Start(t, harness.Options{
				Config: harness.Config{Webhooks: []harness.Webhook{{URL: hook.URL, Upstream: c.tls, Settings: []string{patient}}}}.YAML(),
				Files:  harness.Files{"ca.crt": ca.PEM},
			})
			want(t, p.Token("good-alice"), c.outcome)
			equal(t, "the token was sent", hook.Calls() > 0, c.outcome == "allowed")
		})
	}
}

func TestKubeconfigMayWaiveVerificationWithAWarning(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{Cert: certs.NewCA("unknown").Server()}, fakehook.Healthy)
	p := harness.Start(t, harness.Options{
		Args:  fromFlags("--upstream-kubeconfig", "kubeconfig"),
		Files: harness.Files{"kubeconfig": endpoint{url: strings.Replace(hook.URL, "127.0.0.1", "localhost", 1), insecure: true}.kubeconfig(t)},
	})
	want(t, p.Token("good-alice"), "allowed")
	awaitLog(t, p, `"warn"`, "insecure-skip-tls-verify")
}

func TestKubeconfigProxyURLIsUsed(t *testing.T) {
	t.Parallel()
	hook, via := healthyHook(t), healthyHook(t)
	p := harness.Start(t, harness.Options{
		Config: fromKubeconfig(patient).YAML(),
		Files:  harness.Files{"kubeconfig": endpoint{url: hook.URL, proxyURL: via.URL}.kubeconfig(t)},
	})
	want(t, p.Token("good-alice"), "allowed")
	equal(t, "calls that went round the proxy", hook.Calls(), 0)
	equal(t, "host asked of the proxy", via.Last().URL.Host, hook.Address)
}

func TestUpstreamCredentialsAreNotLentToAnyCaller(t *testing.T) {
	t.Parallel()
	ca, dir := certs.NewCA("webhook"), t.TempDir()
	hook := fakehook.Start(t, fakehook.Options{Cert: ca.Server()}, fakehook.Healthy)
	check(t, harness.Files{"kubeconfig": endpoint{url: hook.URL, ca: ca, bearer: "ours"}.kubeconfig(t)}.Write(dir))
	args := fromFlags("--upstream-kubeconfig", filepath.Join(dir, "kubeconfig"))
	refused := harness.Run(t, "", args...)
	equal(t, "exit code", refused.Code, 1)
	contains(t, "the message", refused.Stderr, "clientCAFile")

	p := harness.Start(t, harness.Options{Args: append(args, "--insecure")})
	review := string(harness.TokenReview("good-alice"))
	want(t, request(t, p, "POST", p.URL, review, http.Header{"Authorization": {"Bearer theirs"}}), "allowed")
	equal(t, "credentials at the webhook", hook.Last().Header.Get("Authorization"), "Bearer ours")
	want(t, request(t, p, "POST", p.URL, review, http.Header{"Authorization": {"Bearer others"}}), "cached_allow")
}

func TestCallersCredentialIsForwardedAndKeysTheCache(t *testing.T) {
	t.Parallel()
	ca := certs.NewCA("front")
	hook := fakehook.Start(t, fakehook.Options{}, func(c fakehook.Call) fakehook.Reply {
		if c.Header.Get("Authorization") != "Bearer right" {
			return fakehook.Text(http.StatusUnauthorized, "")
		}
		return fakehook.Healthy(c)
	})
	p := harness.Start(t, secured(ca, harness.Simple(hook.URL, patient)))
	// A denial ends the token's allow under every key, so the last one is asked about again.
	for i, bearer := range []string{"right", "right", "wrong", "", "right"} {
		got := newTokenClient(t, endpoint{url: p.URL, ca: ca, bearer: bearer}, "v1").login("good-alice")
		equal(t, "let in by a caller with the credential "+bearer, got.OK, bearer == "right")
		equal(t, "calls", hook.Calls(), max(1, i))
	}
}

func TestUpstreamConnectionsArePooledAndMayBeClosedWhileIdle(t *testing.T) {
	t.Parallel()
	ca := certs.NewCA("webhook")
	for name, options := range map[string]fakehook.Options{
		"plain": {}, "TLS": {Cert: ca.Server(), HTTP1Only: true}, "HTTP2": {Cert: ca.Server()},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook := fakehook.Start(t, options, fakehook.Healthy)
			to := endpoint{url: hook.URL}
			if options.Cert != nil {
				to.ca = ca
			}
			p := harness.Start(t, harness.Options{
				Config: fromKubeconfig(patient).YAML(), Files: harness.Files{"kubeconfig": to.kubeconfig(t)},
			})
			for _, review := range tokenReviews("good-pooled", 50) {
				want(t, p.Post("/", review), "allowed")
			}
			if n := hook.Stats().Connections; n > 10 {
				t.Errorf("50 calls in a row used %d connections", n)
			}
			for _, review := range tokenReviews("good-after-close", 50) {
				hook.CloseConnections()
				want(t, p.Post("/", review), "allowed")
			}
		})
	}
}

func TestIdleTimeoutAtTheWebhookCostsNoReview(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{IdleTimeout: 5 * time.Millisecond}, fakehook.Healthy)
	p := harness.Serve(t, hook.URL, patient)
	// The pauses sweep across the moment at which the webhook hangs up.
	for i, review := range tokenReviews("good", 200) {
		time.Sleep(3*time.Millisecond + time.Duration(i)*15*time.Microsecond)
		want(t, p.Post("/", review), "allowed")
	}
}
