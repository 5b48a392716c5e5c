package e2e

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
)

const direct = "direct"

// ways are how kube-apiserver reaches a webhook: by itself, or through Breakwater in a mode.
func ways() []string { return []string{direct, "enforce", "observe"} }

// atOnce makes n requests together, and returns how many succeeded.
func atOnce(n int, request func(i int) error) int {
	var succeeded atomic.Int32
	var requests sync.WaitGroup
	for i := range n {
		requests.Go(func() {
			err := request(i)
			if err == nil {
				succeeded.Add(1)
			}
		})
	}
	requests.Wait()
	return int(succeeded.Load())
}

// One kube-apiserver has an authorizer for each way, which is asked about the users
// whose names begin with it. RBAC comes after them, and allows those users everything.
func TestNoUserGetsPastAnAuthorizer(t *testing.T) {
	t.Parallel()
	var failingUntil atomic.Int64
	hook := fakehook.Start(t, fakehook.Options{}, func(c fakehook.Call) fakehook.Reply {
		denial := c.Answer(`{"allowed":false,"denied":true}`)
		switch _, name, _ := strings.Cut(c.User, "-"); {
		case name == "welcome":
			return c.Answer(`{"allowed":false}`)
		case name == "slow":
			return denial.After(3500 * time.Millisecond)
		case strings.HasPrefix(name, "crowd"):
			return denial.After(time.Second)
		case name == "unlucky" && time.Now().UnixNano() < failingUntil.Load():
			return fakehook.Broken(c)
		default:
			return denial
		}
	})
	dir, authorizers := t.TempDir(), ""
	for _, way := range ways() {
		kubeconfig := filepath.Join(dir, way)
		if way == direct {
			must(t, kube.Kubeconfig{Server: hook.URL}.Write(kubeconfig))
		} else {
			_, kubeconfig = serveMutualTLS(t, harness.Webhook{URL: hook.URL, Settings: []string{"mode: " + way}}, "/authorize")
		}
		authorizers += fmt.Sprintf(`- type: Webhook
  name: %s
  webhook:
    timeout: 30s
    subjectAccessReviewVersion: v1
    matchConditionSubjectAccessReviewVersion: v1
    matchConditions: [{expression: "request.user.startsWith('%[1]s-')"}]
    failurePolicy: NoOpinion
    connectionInfo: {type: KubeConfigFile, kubeConfigFile: %q}
`, way, kubeconfig)
	}
	must(t, harness.Files{"authorization.yaml": []byte("apiVersion: apiserver.config.k8s.io/v1\nkind: AuthorizationConfiguration\nauthorizers:\n" +
		authorizers + "- {type: RBAC, name: rbac}\n")}.Write(dir))
	cluster := kube.New(t, "--authorization-config="+filepath.Join(dir, "authorization.yaml"))
	_, err := cluster.Kubectl(t.Context(), "create", "clusterrolebinding", "all", "--clusterrole=cluster-admin", "--group=system:authenticated")
	must(t, err)
	client, err := cluster.NewClient()
	must(t, err)
	t.Cleanup(client.Close)

	hugeSelector := "?fieldSelector=" + url.QueryEscape("metadata.name!="+strings.Repeat("<", 180_000))
	for _, way := range ways() {
		t.Run(way, func(t *testing.T) {
			list := func(user, query string) error {
				return client.As(way+"-"+user).Get(t.Context(), cluster.AdminToken, "/api/v1/namespaces/default/secrets"+query)
			}
			harness.Eventually(t, "RBAC allows", func() bool { return list("welcome", "") == nil })
			if err := list("welcome", hugeSelector); err != nil {
				t.Errorf("a huge review that the webhook does not deny: %.200v", err)
			}
			wantFailure(t, "a huge review", list("wordy", hugeSelector), "HTTP 403")
			wantFailure(t, "a slow denial", list("slow", ""), "HTTP 403")
			if allowed := atOnce(40, func(i int) error { return list(fmt.Sprint("crowd", i), "") }); allowed > 0 {
				t.Errorf("%d of 40 at once were allowed", allowed)
			}
			failingUntil.Store(time.Now().Add(3 * time.Second).UnixNano())
			wantFailure(t, "500s for 3 s", list("unlucky", ""), "HTTP 403")
		})
	}
}

// admissionRow is a load of objects that the policy forbids, under failurePolicy: Ignore.
type admissionRow struct {
	name string
	// takes is the policy's time, and timeout the user's.
	takes   time.Duration
	timeout string
	objects int
	data    string
	// path is in the webhook's URL, and limits in its entry.
	path, limits string
}

func TestNoObjectGetsPastAPolicy(t *testing.T) {
	t.Parallel()
	rows := []admissionRow{
		{name: "short-timeout", takes: 800 * time.Millisecond, timeout: "1s", objects: 1},
		{name: "large", takes: 2 * time.Second, objects: 14, data: strings.Repeat("x", 1_000_000)},
		{name: "capped", takes: 2 * time.Second, objects: 30, limits: "maxConcurrent: 4"},
		{name: "past-the-size-limit", objects: 1, data: strings.Repeat("<", 300_000), limits: "maxBodySize: 1Mi"}, // each < takes six bytes
		{name: "trailing-slash", objects: 1, path: "/judge/"},
		{name: "doubled-slash", objects: 1, path: "//judge"},
	}
	ca := certs.NewCA("policy")
	server := ca.Server()
	config := harness.Config{Listen: "tls: {certFile: tls.crt, keyFile: tls.key}"}
	urls := map[string]string{}
	for _, row := range rows {
		hook := fakehook.Start(t, fakehook.Options{Cert: server}, row.judge)
		urls[direct+"-"+row.name] = hook.URL + cmp.Or(row.path, "/judge")
		for _, mode := range ways()[1:] {
			name := mode + "-" + row.name
			config.Webhooks = append(config.Webhooks, harness.Webhook{
				Name: name, URL: urls[direct+"-"+row.name], Upstream: "tls: {caFile: ca.crt}",
				Settings: []string{"path: /" + name, "mode: " + mode, "limits: {" + row.limits + "}"},
			})
		}
	}
	p := harness.Start(t, harness.Options{
		Config: config.YAML(), Files: harness.Files{"ca.crt": ca.PEM, "tls.crt": server.CertPEM, "tls.key": server.KeyPEM}, TLS: ca.ClientConfig(nil),
	})
	cluster := kube.New(t)
	client, err := cluster.NewClient()
	must(t, err)
	t.Cleanup(client.Close)

	for _, row := range rows {
		for _, way := range ways() {
			name := way + "-" + row.name
			t.Run(name, func(t *testing.T) {
				target := urls[name]
				if way != direct {
					target = p.URL + "/" + name
				}
				_, err := client.Do(t.Context(), cluster.AdminToken, http.MethodPost,
					"/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", ignoredOnFailure(name, target, ca))
				must(t, err)
				create := func(query, data string) error {
					object := fmt.Appendf(nil, `{"metadata":{"generateName":"test-","labels":{"case":%q}},"data":{"key":%q}}`, name, data)
					_, err := client.Do(t.Context(), cluster.AdminToken, http.MethodPost, "/api/v1/namespaces/default/configmaps?"+query, object)
					return err
				}
				harness.Eventually(t, "the policy is in force", func() bool { return failsWith(create("dryRun=All", "at-once"), rejectedByWebhook) })
				if stored := atOnce(row.objects, func(int) error { return create("timeout="+cmp.Or(row.timeout, "60s"), row.data) }); stored > 0 {
					t.Errorf("%d of %d forbidden objects were stored", stored, row.objects)
				}
			})
		}
	}
}

func (row admissionRow) judge(c fakehook.Call) fakehook.Reply {
	if c.URL.Path != "/judge" {
		return fakehook.Text(http.StatusNotFound, "")
	}
	rejection := fakehook.Text(http.StatusOK, fmt.Sprintf(
		`{"apiVersion":%q,"kind":"AdmissionReview","response":{"uid":%q,"allowed":false,"status":{"message":%q}}}`, c.APIVersion, c.UID, rejectedByWebhook))
	if bytes.Contains(c.Body, []byte("at-once")) {
		return rejection
	}
	return rejection.After(row.takes)
}

// ignoredOnFailure registers a webhook for the ConfigMaps that are labelled with its name.
func ignoredOnFailure(name, url string, ca *certs.CA) []byte {
	return fmt.Appendf(nil, `{"metadata":{"name":%q},"webhooks":[{"name":"%[1]s.example.com","admissionReviewVersions":["v1"],
"sideEffects":"None","timeoutSeconds":10,"failurePolicy":"Ignore","objectSelector":{"matchLabels":{"case":%[1]q}},
"rules":[{"apiGroups":[""],"apiVersions":["v1"],"operations":["CREATE"],"resources":["configmaps"]}],
"clientConfig":{"url":%q,"caBundle":%q}}]}`, name, url, base64.StdEncoding.EncodeToString(ca.PEM))
}
