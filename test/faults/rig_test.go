package faults

import (
	"crypto/tls"
	"fmt"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

const (
	// slack is how late a busy machine may make an answer. It is far below the
	// time that any fault here lasts.
	slack = 10 * time.Second
	// patient is a deadline that only a failure reaches.
	patient = 25 * time.Second

	knownToken = "good-kubelet"
	knownUser  = "kubelet"
)

// protocol is spoken on both sides of the proxy. HTTP/2 implies TLS.
type protocol string

const (
	http1 protocol = "HTTP/1.1"
	http2 protocol = "HTTP/2.0"
)

func eachProtocol(t *testing.T, test func(*testing.T, protocol)) {
	t.Run("http1", func(t *testing.T) { test(t, http1) })
	t.Run("http2", func(t *testing.T) { test(t, http2) })
}

// setup says how a rig differs from a healthy webhook behind a patient proxy.
type setup struct {
	protocol protocol
	deadline time.Duration
	// timeout is upstream.timeout.
	timeout time.Duration
	// oneAttempt keeps a stalled call from being sent again on another connection.
	oneAttempt bool
	// route, if set, gives the address at which the proxy looks for the webhook.
	route func(hook *fakehook.Hook) string
	// address, if set, is where the webhook listens.
	address string
}

// rig is the binary, under the static pod's settings, before a fake webhook.
type rig struct {
	*harness.Proxy
	t        *testing.T
	protocol protocol
	deadline time.Duration
	hook     *fakehook.Hook
	ca       *certs.CA
	// tls is nil for HTTP/1.1.
	tls *tls.Config
}

func newRig(t *testing.T, s setup) *rig {
	t.Helper()
	if s.deadline == 0 {
		s.deadline, s.timeout = patient, 2*patient
	}
	r := &rig{t: t, protocol: s.protocol, deadline: s.deadline, ca: certs.NewCA("faults")}
	r.startHook(s.address, r.ca.Server())
	address := r.hook.Address
	if s.route != nil {
		address = s.route(r.hook)
	}

	// An allow is never fresh, so the known user always needs the webhook or a
	// stale answer.
	config := harness.Simple("http://"+address, fmt.Sprint("deadline: ", s.deadline),
		"cache: {allowTTL: 1ns}", "breaker: {openFor: 200ms}")
	webhook := &config.Webhooks[0]
	// With this, every kind shows its failure in the HTTP status.
	webhook.Settings = append(webhook.Settings, "authorization: {onFailure: error}", "admission: {onFailure: error}")
	webhook.Upstream = fmt.Sprint("timeout: ", s.timeout)
	if s.oneAttempt {
		webhook.Upstream += ", attempts: 1"
	}
	if s.protocol == http2 {
		config.Listen = "tls: {certFile: tls.crt, keyFile: tls.key}"
		webhook.URL = "https://" + address
		webhook.Upstream += ", tls: {caFile: ca.crt}"
		r.tls = r.ca.ClientConfig(nil)
	}
	serving, pod := r.ca.Server(), readPod(t)
	r.Proxy = harness.Start(t, harness.Options{
		Config: config.YAML(),
		Files:  harness.Files{"ca.crt": r.ca.PEM, "tls.crt": serving.CertPEM, "tls.key": serving.KeyPEM},
		Env:    []string{"GOMEMLIMIT=" + pod.goMemLimit},
		TLS:    r.tls,
	})
	t.Cleanup(func() {
		peak := peakMiB(t, r.Proxy)
		t.Logf("peak memory %.0f MiB", peak)
		if peak >= pod.limitMiB {
			t.Errorf("that is past the static pod's limit of %.0f MiB", pod.limitMiB)
		}
	})
	t.Cleanup(r.awaitNothingHeld)
	r.keepProbing()
	return r
}

func (r *rig) startHook(address string, cert *certs.Pair) {
	options := fakehook.Options{Address: address}
	if r.protocol == http2 {
		options.Cert = cert
	}
	r.hook = fakehook.Start(r.t, options, fakehook.Healthy)
}
