package blackbox

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net/http"
	"testing"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// listening starts a proxy with TLS and no further demands. relisten reloads it
// with more keys under listen.tls, and under listen.
func listening(t *testing.T) (ca *certs.CA, p *harness.Proxy, relisten func(tls, listen string)) {
	t.Helper()
	ca = certs.NewCA("front")
	config := harness.Simple(healthyHook(t).URL, patient)
	config.Listen = mutualTLS
	p = harness.Start(t, secured(ca, config))
	return ca, p, func(tls, listen string) {
		t.Helper()
		config.Listen = "tls: {certFile: tls.crt, keyFile: tls.key, clientCAFile: ca.crt, " + tls + "}, " + listen
		p.Reload(config.YAML())
	}
}

func TestVersionAndSuitesHoldAndReload(t *testing.T) {
	t.Parallel()
	const aes128, aes256 = tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384
	ca, p, relisten := listening(t)
	served := func(version, suite uint16) bool {
		trust := ca.ClientConfig(ca.Client("test"))
		trust.MinVersion, trust.MaxVersion, trust.CipherSuites = version, version, []uint16{suite}
		client := harness.NewClient(trust)
		defer client.CloseIdleConnections()
		reply, err := harness.Post(t.Context(), client, p.URL, harness.TokenReview("good-alice"))
		return err == nil && reply.User() == "alice"
	}
	equal(t, "TLS 1.1 by default", served(tls.VersionTLS11, tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA), false)
	equal(t, "TLS 1.2 by default", served(tls.VersionTLS12, aes256), true)

	relisten("cipherSuites: [TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256]", "")
	equal(t, "a listed suite", served(tls.VersionTLS12, aes128), true)
	equal(t, "another suite", served(tls.VersionTLS12, aes256), false)

	relisten(`minVersion: "1.3"`, "")
	equal(t, "TLS 1.2 below the least", served(tls.VersionTLS12, aes128), false)
	equal(t, "TLS 1.3", served(tls.VersionTLS13, aes128), true)
}

func TestClientNamesAlsoBindOpenConnections(t *testing.T) {
	t.Parallel()
	ca, p, relisten := listening(t)
	named := func(name string) func() bool {
		client := newTokenClient(t, endpoint{url: p.URL, ca: ca, client: ca.Client(name)}, "v1")
		logins := 0 // a new token each time, which the client has not cached
		return func() bool {
			logins++
			return client.login(fmt.Sprint("good-", logins)).OK
		}
	}
	apiserver, kubelet := named("apiserver"), named("kubelet")
	equal(t, "both, with no list", apiserver() && kubelet(), true)

	relisten("clientNames: [apiserver]", "")
	equal(t, "the listed name", apiserver(), true)
	equal(t, "another, on its old connection", kubelet(), false)
	equal(t, "another, on a new connection", named("kubelet")(), false)
	awaitLog(t, p, "listen.tls.clientNames")
}

func TestRemovedClientCAEndsOpenConnections(t *testing.T) {
	t.Parallel()
	_, p, _ := listening(t)
	want(t, p.Token("good-alice"), "allowed")

	p.Write(harness.Files{"ca.crt": certs.NewCA("next").PEM})
	harness.Eventually(t, "the old CA's client is out", func() bool {
		_, err := harness.Post(t.Context(), p.Client, p.URL, harness.TokenReview("good-alice"))
		return err != nil
	})
}

// A relay that passes on a 100 Continue forgets the headers set so far. Only over HTTP/1.1 does it see the Expect.
func TestRemovedClientCAEndsAConnectionThatExpectsContinue(t *testing.T) {
	t.Parallel()
	config := harness.Simple(healthyHook(t).URL, observe)
	config.Listen = mutualTLS + ", http2: false"
	p := harness.Start(t, secured(certs.NewCA("front"), config))
	served := func() bool {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, p.URL, bytes.NewReader(harness.TokenReview("good-alice")))
		request.Header.Set("Expect", "100-continue")
		reply, err := harness.Do(p.Client, request)
		return err == nil && reply.User() == "alice"
	}
	equal(t, "served under its CA", served(), true)

	p.Write(harness.Files{"ca.crt": certs.NewCA("next").PEM})
	harness.Eventually(t, "the old CA's client is out", func() bool { return !served() })
}

func TestHTTP2CanBeTurnedOffAndOnLive(t *testing.T) {
	t.Parallel()
	_, p, relisten := listening(t)
	protocol := func() string { return want(t, p.Token("good-alice"), "allowed", "cached_allow").Proto }
	equal(t, "by default", protocol(), "HTTP/2.0")

	relisten("", "http2: false")
	harness.Eventually(t, "the open connection gives way to HTTP/1.1", func() bool { return protocol() == "HTTP/1.1" })

	relisten("", "http2: true")
	harness.Eventually(t, "a new connection has HTTP/2", func() bool {
		p.Client.CloseIdleConnections()
		return protocol() == "HTTP/2.0"
	})
}
