package ship

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
)

// One kube-apiserver, started with the flags that init printed, serves every subtest.
func TestRolloutOnARealAPIServer(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	proxy := harness.Start(t, harness.Options{Args: []string{"serve", "--config", n.config}})
	forward, _, _ := strings.Cut(n.steps, "The way back")
	flags := regexp.MustCompile(`--authentication-\S+`).FindAllString(forward, -1)
	if len(flags) != 2 {
		t.Fatalf("want the kubeconfig and the TTL among the steps:\n%s", n.steps)
	}
	cluster := kube.New(t, flags...)
	login := func(t *testing.T, user string) {
		t.Helper()
		got := get(cluster.Kubectl(t.Context(), "--token=good-"+user, "auth", "whoami", "-o=jsonpath={.status.userInfo.username}"))(t)
		if got != user {
			t.Fatalf("logged in as %q, want %q", got, user)
		}
	}

	t.Run("observe mode carries logins over mutual TLS on both legs", func(t *testing.T) {
		login(t, "alice")
		if call := n.hook.Last(); call.ClientName != "original-apiserver" || call.URL.Path != "/authenticate" {
			t.Errorf("the webhook saw %q at %s, want what it saw before the rollout", call.ClientName, call.URL.Path)
		}
		if proxy.Metric("breakwater_reviews_total", "outcome=forwarded") == 0 {
			t.Error("nothing was forwarded")
		}
		client := get(cluster.NewClient())(t)
		defer client.Close()
		if err := client.Get(t.Context(), "bad", "/api"); !kube.IsUnauthorized(err) {
			t.Errorf("a bad token got %v, want 401", err)
		}
	})

	t.Run("a caller with no certificate does not reach the webhook", func(t *testing.T) {
		anonymous := harness.NewClient(get(rest.TLSConfigFor(rest.AnonymousClientConfig(n.clientConfig(t))))(t))
		defer anonymous.CloseIdleConnections()
		if reply, err := n.review(t, anonymous, "good-mallory"); err == nil && reply.Code == http.StatusOK || n.hook.CallsFor("good-mallory") > 0 {
			t.Errorf("it was served: %v", reply)
		}
	})

	t.Run("a new serving certificate keeps the old kubeconfig working", func(t *testing.T) {
		before := n.client(t)
		served := read(t, n.path("proxy/serving.crt"))
		reloads := proxy.Metric("breakwater_reloads_total", "result=success")
		check(t, os.Remove(n.path("proxy/serving.crt")))
		n.init(t, get(harness.Binary())(t))
		harness.Eventually(t, "the new files load", func() bool { return proxy.Metric("breakwater_reloads_total", "result=success") > reloads })
		if read(t, n.path("proxy/serving.crt")) == served {
			t.Error("the serving certificate was not issued again")
		}
		if reply := get(n.review(t, before, "good-carol"))(t); reply.User() != "carol" {
			t.Errorf("got %v", reply)
		}
	})

	t.Run("the switch to enforce needs no restart", func(t *testing.T) {
		n.enforce(t)
		harness.Eventually(t, "it enforces", func() bool { return proxy.Status().Webhooks[0].Mode == "enforce" })
		login(t, "bob")
		if proxy.Metric("breakwater_reviews_total", "outcome=allowed") == 0 {
			t.Error("the login was not judged")
		}
		n.expectProtection(t)
	})

	t.Run("manifests", func(t *testing.T) { testManifests(t, cluster, n) })
}
