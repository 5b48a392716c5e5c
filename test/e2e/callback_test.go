package e2e

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/breakwater/breakwater/test/internal/gunicorn"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// Charmed Kubernetes' webhook reads from kube-apiserver with a token that needs
// this same webhook. If logins took all 13 workers, each would wait for a 14th.
func TestWebhookThatCallsBackDoesNotDeadlock(t *testing.T) {
	t.Parallel()
	const slotsForNewUsers = 11
	webhook := gunicorn.New(t)
	p, kubeconfig := serveMutualTLS(t, harness.Webhook{URL: webhook.URL, Settings: []string{
		"limits: {maxConcurrent: 13, maxQueueWait: 2s}", "cache: {allowTTL: 1s}", "deadline: 20s",
	}}, "/")
	cluster, client := authenticatingBy(t, kubeconfig, "--authentication-token-webhook-version=v1")

	behaviour := gunicorn.Healthy()
	behaviour.Callback = &gunicorn.Callback{URL: cluster.URL + "/api", CAFile: cluster.CAFile, Token: gunicorn.Token("auth-webhook")}
	users := 0
	// rush is the worst case: new users hold every slot they can before the first
	// callback is made. It returns the 401s that each callback met.
	rush := func() []int {
		earlier, err := webhook.CallbackRefusals()
		must(t, err)
		behaviour.Callback.Held = true
		must(t, webhook.Set(behaviour))
		var logins sync.WaitGroup
		var admitted atomic.Int32
		for range gunicorn.Workers {
			users++
			token := gunicorn.Token(fmt.Sprint("user-", users))
			logins.Go(func() {
				if client.Get(t.Context(), token, "/api") == nil {
					admitted.Add(1)
				}
			})
		}
		harness.Eventually(t, "new users hold their slots", func() bool { return webhook.Calls().Active >= slotsForNewUsers })
		behaviour.Callback.Held = false
		must(t, webhook.Set(behaviour))
		logins.Wait()
		if admitted.Load() < slotsForNewUsers {
			t.Fatalf("%d users got in, of the %d or more that reached the webhook", admitted.Load(), slotsForNewUsers)
		}
		all, err := webhook.CallbackRefusals()
		must(t, err)
		return all[len(earlier):]
	}

	if refusals := rush(); slices.Max(refusals) > 1 {
		t.Errorf("from a cold start, callbacks were turned away %v times; want at most once each", refusals)
	}

	// No user comes twice, so a known token can only be the webhook's own, once
	// kube-apiserver's cache has let it go.
	before := reviews(p, "flow=known", "outcome=allowed")
	harness.Eventually(t, "the webhook's token is reviewed again, as known", func() bool {
		if refusals := rush(); slices.Max(refusals) > 0 {
			t.Fatalf("once known, callbacks were turned away %v times", refusals)
		}
		return reviews(p, "flow=known", "outcome=allowed") > before
	})
	if peak := webhook.Calls().Peak; peak > gunicorn.Workers {
		t.Errorf("the webhook had %d calls at once, past the cap of %d", peak, gunicorn.Workers)
	}
}
