package blackbox

import (
	"fmt"
	"net/http"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
)

// These tests run no Breakwater. They pin what it assumes of kube-apiserver's
// clients, so that an upgrade which changes them is noticed here.

func TestClientReadsTokenReplies(t *testing.T) {
	t.Parallel()
	const allow = `"status":{"authenticated":true,"user":{"username":"alice"}}`
	type seen struct {
		OK, Failed, Cached bool
		Requests           int64
	}
	allowed, denied := seen{OK: true, Cached: true, Requests: 1}, seen{Cached: true, Requests: 1}
	failed, retried := seen{Failed: true, Requests: 1}, seen{Failed: true, Requests: 5}
	hook := healthyHook(t)
	for _, version := range versions() {
		client := newTokenClient(t, endpoint{url: hook.URL}, version)
		for i, c := range []struct {
			code int
			body string
			want seen
		}{
			{200, `{` + allow + `}`, allowed},
			{201, `{"kind":"TokenReview","apiVersion":"authentication.k8s.io/` + version + `",` + allow + `}`, allowed},
			{200, `{"status":{"authenticated":true,"error":"ignored"}}`, allowed},
			{200, `{"status":{"authenticated":false,"authenticated":true}}`, allowed},
			{200, `{"status":{"authenticated":true,"authenticated":false}}`, denied},
			{200, `{"status":{"authenticated":false}}`, denied},
			{200, `{"status":{"Authenticated":true}}`, denied},
			{200, `{}`, denied},
			{200, `{"status":{"error":"no","audiences":["other"]}}`, denied},
			{200, `{"status":{"error":"no"}}`, failed},
			{200, `{"kind":"Pod","apiVersion":"v1",` + allow + `}`, failed},
			{200, ``, failed},
			{207, `{` + allow + `}`, failed},
			{400, ``, failed},
			{401, `{` + allow + `}`, failed},
			{403, ``, failed},
			{503, ``, failed},
			{503, `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"ServiceUnavailable","code":503}`, failed},
			{429, ``, retried},
			{500, ``, retried},
			{502, ``, retried},
			{504, ``, retried},
		} {
			hook.Set(always(fakehook.Text(c.code, c.body)))
			first, second := client.login(fmt.Sprint(i)), client.login(fmt.Sprint(i))
			got := seen{OK: first.OK, Failed: first.Failed, Cached: second.Requests == 0, Requests: first.Requests}
			equal(t, fmt.Sprintf("%s, %d %s", version, c.code, c.body), got, c.want)
		}
	}
}

func TestClientRepeatsOnRetryAfter(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, always(fakehook.Text(503, "").WithHeader("Retry-After", "0")))
	if got := newTokenClient(t, endpoint{url: hook.URL}, "v1").login("any"); got.Requests <= 10 {
		t.Errorf("one login made %d requests, want a storm of more than 10", got.Requests)
	}
}

func TestClientTransport(t *testing.T) {
	t.Parallel()
	ca := certs.NewCA("webhook")
	secure := fakehook.Start(t, fakehook.Options{Cert: ca.Server()}, fakehook.Healthy)
	newTokenClient(t, endpoint{url: secure.URL + "/review", ca: ca, bearer: "secret"}, "v1").login("any")
	equal(t, "URL", secure.Last().URL.String(), "/review?timeout=30s")
	equal(t, "protocol over TLS", secure.Last().Proto, "HTTP/2.0")
	equal(t, "credentials over TLS", secure.Last().Header.Get("Authorization"), "Bearer secret")

	plain := healthyHook(t)
	newTokenClient(t, endpoint{url: plain.URL, bearer: "secret"}, "v1").login("any")
	equal(t, "calls over plain HTTP", plain.Calls(), 1)
	equal(t, "credentials over plain HTTP", plain.Last().Header.Get("Authorization"), "")
}

func TestClientReadsAccessReplies(t *testing.T) {
	t.Parallel()
	hook := healthyHook(t)
	for version, groupsKey := range map[string]string{"v1": `"groups":`, "v1beta1": `"group":`} {
		client := newAccessClient(t, endpoint{url: hook.URL}, version)
		for status, decision := range map[string]authorizer.Decision{
			`{"allowed":true}`:                authorizer.DecisionAllow,
			`{"allowed":false,"denied":true}`: authorizer.DecisionDeny,
			`{"allowed":false}`:               authorizer.DecisionNoOpinion,
			`{"evaluationError":"broken"}`:    authorizer.DecisionNoOpinion,
		} {
			hook.Set(answering(status))
			equal(t, status, client.authorize(listPods(status, "staff")), access{Decision: decision, Requests: 1})
			equal(t, status+" again", client.authorize(listPods(status, "staff")), access{Decision: decision})
		}
		contains(t, version+" spec", string(hook.Last().Spec), groupsKey)

		hook.Set(always(fakehook.Text(http.StatusServiceUnavailable, "")))
		for range 2 {
			equal(t, "a 503 leaves it to the next authorizer, uncached", client.authorize(listPods("alice")),
				access{Decision: authorizer.DecisionNoOpinion, Failed: true, Requests: 1})
		}
	}
}

func TestClientReadsAdmissionReplies(t *testing.T) {
	t.Parallel()
	ca := certs.NewCA("webhook")
	hook := fakehook.Start(t, fakehook.Options{Cert: ca.Server()}, fakehook.Healthy)
	strict := newAdmissionClient(t, endpoint{url: hook.URL, ca: ca}, "v1", registrationv1.Fail)
	lenient := newAdmissionClient(t, endpoint{url: hook.URL, ca: ca}, "v1", registrationv1.Ignore)
	for name, c := range map[string]struct {
		script                 fakehook.Script
		underFail, underIgnore bool
	}{
		"an allow":    {fakehook.Healthy, true, true},
		"a denial":    {func(c fakehook.Call) fakehook.Reply { return c.Admit(false) }, false, false},
		"another uid": {func(c fakehook.Call) fakehook.Reply { c.UID = "other"; return c.Admit(false) }, false, true},
		"no kind":     {func(c fakehook.Call) fakehook.Reply { c.Kind = ""; return c.Admit(false) }, false, true},
		"a 503":       {always(fakehook.Text(503, "")), false, true},
		"a 413":       {always(fakehook.Text(413, "")), false, true},
	} {
		hook.Set(c.script)
		_, err := strict.create()
		equal(t, name+" admits under Fail", err == nil, c.underFail)
		_, err = lenient.create()
		equal(t, name+" admits under Ignore", err == nil, c.underIgnore)
	}
	if got := hook.Last().URL.Query().Get("timeout"); got != "4s" && got != "3s" {
		t.Errorf("?timeout=%s, want the time left of %d s in whole seconds", got, admissionTimeout)
	}
}
