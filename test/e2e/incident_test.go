package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/gunicorn"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
)

const unauthorized = "(Unauthorized)"

func TestClusterStaysAuthenticatedThroughTheIncident(t *testing.T) {
	t.Parallel()
	webhook := gunicorn.New(t)
	p, kubeconfig := serveMutualTLS(t, harness.Webhook{
		URL: webhook.URL, Settings: []string{"limits: {maxConcurrent: 13}", "cache: {allowTTL: 5s}"},
	}, "/")
	cluster, client := authenticatingBy(t, kubeconfig)

	nodes := []string{"system:node:a", "system:node:b", "system:node:c"}
	logIn := func(token string) error {
		name, err := cluster.Kubectl(t.Context(), "--token="+token, "auth", "whoami", "-o=jsonpath={.status.userInfo.username}")
		if err == nil && token != gunicorn.Token(name) {
			t.Errorf("the token %s was authenticated as %q", token, name)
		}
		return err
	}
	everyNodeLogsIn := func() {
		t.Helper()
		for _, node := range nodes {
			must(t, logIn(gunicorn.Token(node)))
		}
	}
	// A success proves nothing until kube-apiserver's own cache has run out and
	// it has asked again about each node.
	nodesLiveOnStaleAnswers := func() {
		t.Helper()
		want := reviews(p, "outcome=stale_allow") + len(nodes)
		harness.Eventually(t, "each node gets a stale answer", func() bool {
			for _, node := range nodes {
				must(t, client.Get(t.Context(), gunicorn.Token(node), "/api"))
			}
			return reviews(p, "outcome=stale_allow") >= want
		})
		everyNodeLogsIn()
	}

	t.Log("While the webhook is healthy, its verdicts pass through.")
	everyNodeLogsIn()
	wantFailure(t, "a wrong token", logIn(gunicorn.WrongToken(nodes[0])), unauthorized)

	t.Log("It stalls on every token and then denies it, in a flood of bad tokens.")
	must(t, webhook.Set(gunicorn.Behaviour{Outage: 6 * time.Second}))
	stopFlood := flood(t, client)
	nodesLiveOnStaleAnswers()
	wantFailure(t, "a new user in the outage", logIn(gunicorn.Token("alice")), unauthorized)
	stopFlood()
	if reviews(p, "outcome=circuit_open") == 0 {
		t.Error("no review met an open circuit")
	}

	t.Log("Its late denials arrive, and cost no node its allow.")
	harness.Eventually(t, "every stalled call has ended", func() bool { return p.Metric("breakwater_slots_in_use") == 0 })
	nodesLiveOnStaleAnswers()

	t.Log("It recovers: a new user gets in, and a revoked one is put out.")
	recovered := gunicorn.Healthy()
	recovered.Revoked = nodes[:1]
	must(t, webhook.Set(recovered))
	harness.Eventually(t, "alice logs in", func() bool { return logIn(gunicorn.Token("alice")) == nil })
	harness.Eventually(t, "the revoked node is turned away", func() bool {
		return kube.IsUnauthorized(client.Get(t.Context(), gunicorn.Token(nodes[0]), "/api"))
	})
	must(t, logIn(gunicorn.Token(nodes[1])))

	if peak := webhook.Calls().Peak; peak > gunicorn.Workers {
		t.Errorf("the webhook had %d calls at once, past the cap of %d", peak, gunicorn.Workers)
	}
	// The webhook echoes each token, and kube-apiserver logs what we tell it.
	_, secret, _ := strings.Cut(gunicorn.Token("alice"), "::")
	for name, log := range map[string]string{"Breakwater": p.Output(), "kube-apiserver": cluster.Log()} {
		if strings.Contains(log, secret) {
			t.Errorf("%s logged a token", name)
		}
	}
}

// flood sends 30 distinct bad tokens a second, for two minutes at most, and
// fails the test if one gets anything but a 401.
func flood(t *testing.T, client *kube.Client) (stop func()) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	var requests sync.WaitGroup
	requests.Go(func() {
		ticks := time.Tick(time.Second / 30)
		for i := 0; ctx.Err() == nil; i++ {
			token := gunicorn.WrongToken(fmt.Sprint("stranger-", i))
			if i%2 == 0 {
				token = gunicorn.ServiceAccountToken(fmt.Sprint("app-", i))
			}
			requests.Go(func() {
				if err := client.Get(t.Context(), token, "/api"); !kube.IsUnauthorized(err) && t.Context().Err() == nil {
					t.Errorf("a bad token got %v, want a 401", err)
				}
			})
			<-ticks
		}
	})
	stop = func() {
		cancel()
		requests.Wait()
	}
	t.Cleanup(stop)
	return stop
}
