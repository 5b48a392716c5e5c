package blackbox

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func TestThreeAccessVerdictsAreKeptApart(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient, "authorization: {allowTTL: 10m, denyTTL: 10m}")
	for _, version := range versions() {
		for status, decision := range map[string]authorizer.Decision{
			`{"allowed":true,"reason":"why"}`:                authorizer.DecisionAllow,
			`{"allowed":false,"denied":true,"reason":"why"}`: authorizer.DecisionDeny,
			`{"allowed":false,"reason":"why"}`:               authorizer.DecisionNoOpinion,
		} {
			for _, script := range []fakehook.Script{answering(status), fakehook.Broken} {
				hook.Set(script)
				got := newAccessClient(t, endpoint{url: p.URL}, version).authorize(listPods(status))
				equal(t, version+" "+status, got, access{Decision: decision, Reason: "why", Requests: 1})
			}
		}
	}
	equal(t, "calls", hook.Calls(), 6)
	for _, outcome := range []string{"allowed", "denied", "no_opinion", "cached_allow", "cached_denial", "cached_no_opinion"} {
		equal(t, outcome, p.Metric("breakwater_reviews_total", "kind=SubjectAccessReview", "flow=known", "outcome="+outcome), 2)
	}
}

func TestAccessIsCachedOnTheWholeSpec(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient)
	for _, version := range versions() {
		client := newAccessClient(t, endpoint{url: p.URL}, version)
		hook.Set(fakehook.Healthy)
		equal(t, "the first", client.authorize(listPods("alice", "staff")).Decision, authorizer.DecisionAllow)
		hook.Set(answering(`{"allowed":false}`))
		for name, change := range map[string]func(*authorizer.AttributesRecord){
			"group":       func(a *authorizer.AttributesRecord) { *a = listPods("alice", "guests") },
			"verb":        func(a *authorizer.AttributesRecord) { a.Verb = "delete" },
			"namespace":   func(a *authorizer.AttributesRecord) { a.Namespace = "kube-system" },
			"subresource": func(a *authorizer.AttributesRecord) { a.Subresource = "exec" },
			"selector": func(a *authorizer.AttributesRecord) {
				a.FieldSelectorRequirements = fields.OneTermEqualSelector("spec.nodeName", "node-1").Requirements()
			},
		} {
			attributes := listPods("alice", "staff")
			change(&attributes)
			equal(t, version+" with another "+name, client.authorize(attributes).Decision, authorizer.DecisionNoOpinion)
		}
	}
}

func TestEvaluationErrorIsPassedOnAndNotCached(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient)
	hook.Set(answering(`{"allowed":true,"evaluationError":"one policy is missing"}`))
	for range 2 {
		got := want(t, p.Post("/", harness.AccessReview("alice")), "forwarded")
		contains(t, "the reply", string(got.Body), "one policy is missing")
	}
	equal(t, "calls", hook.Calls(), 2)
}

func TestAccessIsServedStaleOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	for settings, outcome := range map[string]string{"allowTTL: 0s": "upstream_error", "allowTTL: 0s, staleFor: 10m": "stale_allow"} {
		hook, p := start(t, patient, "authorization: {"+settings+"}")
		want(t, p.Post("/", harness.AccessReview("alice")), "allowed")
		hook.Set(fakehook.Broken)
		want(t, p.Post("/", harness.AccessReview("alice")), outcome)
	}
}

func TestAuthorizationOnFailure(t *testing.T) {
	t.Parallel()
	for policy, verdict := range map[string]authorizer.Decision{"error": authorizer.DecisionNoOpinion, "deny": authorizer.DecisionDeny} {
		for _, version := range versions() {
			t.Run(policy+" "+version, func(t *testing.T) {
				t.Parallel()
				hook, p := start(t, hasty, "limits: {maxConcurrent: 1, maxQueueWait: 50ms, maxBodySize: 1Mi}",
					"breaker: {failures: 2, openFor: 10m}", "authorization: {onFailure: "+policy+"}")
				client := newAccessClient(t, endpoint{url: p.URL}, version)
				fails := func(outcome, user string) {
					t.Helper()
					before := p.Metric("breakwater_reviews_total", "outcome="+outcome)
					got := client.authorize(listPods(user))
					got.Reason = ""
					equal(t, outcome, got, access{Decision: verdict, Failed: policy == "error", Requests: 1})
					awaitMetric(t, p, before+1, "breakwater_reviews_total", "outcome="+outcome)
				}
				fails("too_large", strings.Repeat("x", 2*mebibyte))
				gate := hold(hook, fakehook.Broken)
				fails("deadline", "a")
				fails("queue_timeout", "b")
				close(gate)
				awaitMetric(t, p, 0, "breakwater_slots_in_use")
				fails("upstream_error", "c")
				fails("circuit_open", "d")
				wantFailure(t, p.Token("good-alice"), "upstream_error")
			})
		}
	}
}

func TestAccessReviewTooLargeToReadIsDenied(t *testing.T) {
	t.Parallel()
	_, p := start(t, patient)
	got := newAccessClient(t, endpoint{url: p.URL}, "v1").authorize(listPods(strings.Repeat("x", 21*mebibyte)))
	equal(t, "decision", got.Decision, authorizer.DecisionDeny)
}

func TestTokenFloodOpensNoCircuitForAccessReviews(t *testing.T) {
	t.Parallel()
	hook, p := start(t, hasty, "limits: {maxConcurrent: 13}", "breaker: {openFor: 10m}")
	hook.Set(func(c fakehook.Call) fakehook.Reply {
		if c.Kind == "TokenReview" {
			return fakehook.Hung(c)
		}
		return fakehook.Healthy(c)
	})
	repeatedly(t, 30, 50*time.Millisecond, func(n int) { p.Token(fmt.Sprint("junk-", n)) })
	awaitMetric(t, p, 2, "breakwater_circuit_state", "kind=TokenReview", "flow=new")
	for _, review := range accessReviews("user", 20) {
		want(t, p.Post("/", review), "allowed")
	}
	equal(t, "circuit", p.Metric("breakwater_circuit_state", "kind=SubjectAccessReview"), 0)
}
