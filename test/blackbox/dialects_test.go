package blackbox

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// realWebhook imitates how one real token webhook answers.
type realWebhook struct {
	// section is the heading in docs/webhooks.md or charmed.md whose config is used.
	section, variant string
	path             string
	plainHTTP        bool
	clientCert       bool
	allow, deny      fakehook.Script
	// down is the reply to every token while its backend is down; deny if nil.
	down fakehook.Script
}

func realWebhooks() []realWebhook {
	const allowed = `{"status":{"authenticated":true,"user":{"username":"alice"}}}`
	echo := func(c fakehook.Call) fakehook.Reply { return c.Allow("alice") }
	withStatus := func(code int, script fakehook.Script) fakehook.Script {
		return func(c fakehook.Call) fakehook.Reply { return script(c).WithStatus(code) }
	}
	withError := answering(`{"user":{},"error":"invalid bearer token"}`)
	plainAllow := always(fakehook.Text(200, allowed).WithHeader("Content-Type", "text/plain; charset=utf-8"))
	bareAllow, bareDenial := always(fakehook.Text(200, allowed)), always(fakehook.Text(403, `{"status":{"user":{}}}`))
	return []realWebhook{
		{section: "Since May 2021", variant: "Charmed", path: "/v1", allow: echo, deny: fakehook.Call.Deny},
		{section: "Before May 2021", variant: "Charmed", path: "/v1beta1", allow: echo, deny: fakehook.Call.Deny,
			down: func(c fakehook.Call) fakehook.Reply { return c.Deny().After(3500 * time.Millisecond) }},
		{section: "k8s-keystone-auth", path: "/webhook", allow: echo, deny: withStatus(401, fakehook.Call.Deny)},
		{section: "aws-iam-authenticator", path: "/authenticate", allow: bareAllow, deny: bareDenial},
		{section: "aws-iam-authenticator", variant: "throttled", path: "/authenticate", allow: bareAllow, deny: bareDenial,
			down: withStatus(429, bareDenial)},
		{section: "guard", path: "/tokenreviews", clientCert: true, allow: echo, deny: withStatus(401, withError)},
		{section: "Rancher kube-api-auth", variant: "older", path: "/v1/authenticate", plainHTTP: true, allow: plainAllow,
			deny: always(fakehook.Text(400, "")), down: always(fakehook.Text(401, ""))},
		{section: "Rancher kube-api-auth", variant: "newer", path: "/v1/authenticate", plainHTTP: true, allow: echo,
			deny: withError, down: always(fakehook.Text(401, ""))},
		{section: "OpenShift oauth-apiserver", path: "/apis/oauth.openshift.io/v1/tokenreviews", clientCert: true,
			allow: withStatus(201, echo), deny: withStatus(201, withError)},
	}
}

func (w realWebhook) healthy(c fakehook.Call) fakehook.Reply {
	switch {
	case c.URL.Path != w.path:
		return fakehook.Text(http.StatusNotFound, "")
	case c.Kind == "SubjectAccessReview":
		return fakehook.Healthy(c)
	case strings.HasPrefix(c.Token, "good-"):
		return w.allow(c)
	default:
		return w.deny(c)
	}
}

// documentedConfig is the config under a heading of docs/webhooks.md, with its
// addresses, and nothing else, changed to those of the test.
func documentedConfig(t *testing.T, section, upstream string) string {
	t.Helper()
	match := regexp.MustCompile("(?s)\n## " + section + "\n.*?```yaml\n(.*?)```").FindStringSubmatch(readDoc(t, "webhooks.md") + readDoc(t, "charmed.md"))
	if match == nil {
		t.Fatalf("docs/webhooks.md has no config for %s", section)
	}
	config := regexp.MustCompile(`(url: \w+://)[^/\s]+`).ReplaceAllString(match[1], "${1}"+upstream)
	if !strings.Contains(config, "listen:\n") {
		config += "listen:\n"
	}
	return strings.Replace(config, "listen:\n", "admin: {address: \"127.0.0.1:0\"}\nlisten:\n  address: 127.0.0.1:0\n", 1)
}

func (w realWebhook) start(t *testing.T) (hook *fakehook.Hook, p *harness.Proxy, direct, through endpoint) {
	t.Helper()
	front, back := certs.NewCA("front"), certs.NewCA("back")
	var serving fakehook.Options
	if !w.plainHTTP {
		serving.Cert, direct.ca = back.Server(), back
	}
	if w.clientCert {
		serving.ClientCA, direct.client = back, back.Client("apiserver")
	}
	hook = fakehook.Start(t, serving, w.healthy)
	direct.url = hook.URL + w.path

	options := secured(front, harness.Config{})
	options.Config = documentedConfig(t, w.section, hook.Address)
	options.Files["webhook-ca.crt"], options.Files["canary.token"] = back.PEM, []byte(canary)
	options.Files["callback.token"] = []byte("good-callback")
	options.Files["webhook.kubeconfig"] = direct.kubeconfig(t)
	if w.clientCert {
		through = endpoint{ca: front, client: front.Client("apiserver")}
	} else {
		options.TLS = nil
	}
	p = harness.Start(t, options)
	through.url = p.URL
	return hook, p, direct, through
}

func TestRealWebhooksWithTheirDocumentedConfigs(t *testing.T) {
	t.Parallel()
	good := "good-" + strings.Repeat("k", 4096)
	for _, w := range realWebhooks() {
		t.Run(fmt.Sprint(w.section, " ", w.variant), func(t *testing.T) {
			t.Parallel()
			hook, p, direct, through := w.start(t)
			for _, version := range versions() {
				for _, token := range []string{good, "bad-" + version} {
					expected := newTokenClient(t, direct, version).login(token)
					equal(t, "the fake allows it", expected.OK, token == good)
					before := hook.CallsFor(token)
					for range 2 {
						equal(t, version, newTokenClient(t, through, version).login(token), expected)
					}
					equal(t, "calls for two reviews", hook.CallsFor(token)-before, 1)
				}
			}
			equal(t, "open circuits", p.Metric("breakwater_circuit_state"), 0)

			// Skip ahead to when the allow is no longer fresh, and take the backend down.
			config := documentedConfig(t, w.section, hook.Address)
			if strings.Contains(config, "canary:") {
				awaitCondition(t, p, "CanaryPasses", "True")
			}
			config = regexp.MustCompile(`(?m)^  cache:.*\n`).ReplaceAllString(config, "")
			p.Reload(strings.Replace(config, "  upstream:\n", "  "+alwaysAsk+"\n  upstream:\n", 1))
			if hook.Set(w.deny); w.down != nil {
				hook.Set(w.down)
			}
			for range 2 {
				equal(t, "user while the backend is down", newTokenClient(t, through, "v1").login(good).User, "alice")
				awaitMetric(t, p, 0, "breakwater_slots_in_use")
			}
			equal(t, "stale answers", p.Metric("breakwater_stale_answers_total"), 2)
		})
	}
}

func TestKeystoneServesAccessReviewsOnTheSamePath(t *testing.T) {
	t.Parallel()
	hook, _, _, through := realWebhooks()[2].start(t)
	equal(t, "decision", newAccessClient(t, through, "v1beta1").authorize(listPods("alice")).Decision, authorizer.DecisionAllow)
	equal(t, "path", hook.Last().URL.Path, "/webhook")
}
