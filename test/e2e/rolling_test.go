package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// instance keeps its addresses across a restart.
type instance struct {
	name, address, admin string
	*harness.Proxy
}

func TestRollingRestartsLoseNoRequest(t *testing.T) {
	t.Parallel()
	for name, how := range map[string]balancing{
		"HTTP1 passed through": {mode: "tcp"},
		"HTTP2 passed through": {mode: "tcp", http2: true},
		"HTTP1 proxied":        {mode: "http"},
		"HTTP2 proxied":        {mode: "http", http2: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rollThreeInstances(t, how)
		})
	}
}

func rollThreeInstances(t *testing.T, how balancing) {
	// The delay keeps reviews in flight at every moment of a drain.
	hook := fakehook.Start(t, fakehook.Options{}, func(c fakehook.Call) fakehook.Reply {
		return fakehook.Healthy(c).After(20 * time.Millisecond)
	})
	ca := certs.NewCA("breakwater")
	pair := ca.Server()
	files := harness.Files{"ca.crt": ca.PEM, "tls.pem": slices.Concat(pair.CertPEM, pair.KeyPEM)}
	start := func(in *instance) {
		in.Proxy = harness.Start(t, harness.Options{Files: files, TLS: ca.ClientConfig(nil), Config: fmt.Sprintf(`apiVersion: breakwater/v1
listen: {address: %q, tls: {certFile: tls.pem, keyFile: tls.pem}}
admin: {address: %q}
shutdown: {delay: 2s}
webhooks:
- {name: test, upstream: {url: %q}, deadline: 20s, limits: {maxConcurrent: 64}}
`, in.address, in.admin, hook.URL)})
	}
	var instances []*instance
	for _, name := range []string{"a", "b", "c"} {
		in := &instance{name: name, address: reserve(t), admin: reserve(t)}
		start(in)
		instances = append(instances, in)
	}
	haproxy := startBalancer(t, how, files, instances)
	defer sendReviews(t, haproxy.url, ca, how.http2)()

	awaitTraffic := func(in *instance) {
		want := reviews(in.Proxy, "outcome=allowed") + 20
		harness.Eventually(t, in.name+" is under load", func() bool { return reviews(in.Proxy, "outcome=allowed") >= want })
	}
	for _, in := range instances {
		awaitTraffic(in)
		in.Send(syscall.SIGTERM)
		haproxy.await(t, in, "DOWN")
		if code, err := in.Wait(); code != 0 || err != nil {
			t.Fatalf("%s ended with %d, %v", in.name, code, err)
		}
		start(in)
		haproxy.await(t, in, "UP")
	}
	awaitTraffic(instances[0])
}

// sendReviews keeps 12 callers busy, each on a connection that it holds for as
// long as it may, as kube-apiserver does. Any failed review fails the test.
func sendReviews(t *testing.T, url string, ca *certs.CA, http2 bool) (stop func()) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	var protocols http.Protocols
	protocols.SetHTTP1(!http2)
	protocols.SetHTTP2(http2)
	var callers sync.WaitGroup
	for caller := range 12 {
		callers.Go(func() {
			client := &http.Client{
				Transport: &http.Transport{TLSClientConfig: ca.ClientConfig(nil), Protocols: &protocols},
				Timeout:   harness.Patience,
			}
			defer client.CloseIdleConnections()
			for i := 0; ctx.Err() == nil; i++ {
				user := fmt.Sprintf("user-%d-%d", caller, i)
				reply, err := harness.Post(t.Context(), client, url, harness.TokenReview("good-"+user))
				if err != nil || reply.User() != user || (reply.Proto == "HTTP/2.0") != http2 {
					t.Errorf("%s was lost: %s %v, %v", user, reply.Proto, reply, err)
					return
				}
			}
		})
	}
	return func() {
		cancel()
		callers.Wait()
	}
}
