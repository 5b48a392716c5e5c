package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func TestReloadAppliesAllButWhatNeedsARestart(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	p := serve(t, harness.Simple(hook.URL, "deadline: 20s"))
	wantOutcome(t, p, "good-alice", "allowed")
	next := withSocket(hook.URL, "deadline: 20s", "refuse: [{user: alice}]")
	next.State = "dir: state"
	p.Reload(next.YAML() + "log: {format: console}\n")
	wantOutcome(t, p, "good-alice", "refused")
	expect(t, status(t, p), 0, "state.dir", "needs a restart") // through the new socket
	if p.Metric("breakwater_reload_success") != 0 {
		t.Error("the metrics say that the file is what is running")
	}
	harness.Eventually(t, "a line in the new format", func() bool { return strings.Contains(p.Output(), "\tinfo\treloaded\t") })
}

func TestCallersCertificateIsWatchedOnAnOpenConnection(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
	ca := certs.NewCA("front")
	pair, config, end := ca.Server(), withSocket(hook.URL, "deadline: 20s"), time.Now().Add(10*time.Second)
	config.Listen = "tls: {certFile: tls.crt, keyFile: tls.key, clientCAFile: ca.crt}"
	p := harness.Start(t, harness.Options{
		Dir: shortDir(t), Config: config.YAML(), TLS: ca.ClientConfig(ca.Issue(certs.Spec{Name: "apiserver", NotAfter: end})),
		Files: harness.Files{"tls.crt": pair.CertPEM, "tls.key": pair.KeyPEM, "ca.crt": ca.PEM},
	})
	harness.Eventually(t, "the expiry to be seen", func() bool {
		return p.Token("good-alice").User() == "alice" && p.Status().Webhooks[0].Condition("CertificatesValid").Reason == "Expired"
	})
	expect(t, status(t, p), 0, "NEEDS ATTENTION", "the caller certificate expired")
	if got := p.Metric("breakwater_certificate_expiry_timestamp_seconds", "certificate=caller"); got != float64(end.Unix()) {
		t.Errorf("the metric is %f, want %d", got, end.Unix())
	}
}
