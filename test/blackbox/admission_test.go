package blackbox

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func startAdmission(t *testing.T, settings ...string) (*fakehook.Hook, *harness.Proxy, endpoint) {
	t.Helper()
	ca, hook := certs.NewCA("front"), healthyHook(t)
	p := harness.Start(t, secured(ca, harness.Simple(hook.URL, settings...)))
	return hook, p, endpoint{url: p.URL + "/mutate", ca: ca}
}

func responding(fields string) fakehook.Script {
	return func(c fakehook.Call) fakehook.Reply {
		return fakehook.Text(200, fmt.Sprintf(`{"apiVersion":%q,"kind":"AdmissionReview","response":{"uid":%q,%s}}`, c.APIVersion, c.UID, fields))
	}
}

func TestAdmissionPatchesAndDenialsPassThrough(t *testing.T) {
	t.Parallel()
	hook, _, e := startAdmission(t)
	patch := base64.StdEncoding.EncodeToString([]byte(`[{"op":"add","path":"/data","value":{"injected":"yes"}}]`))
	for _, version := range versions() {
		client := newAdmissionClient(t, e, version, registrationv1.Ignore)
		hook.Set(responding(`"allowed":true,"patchType":"JSONPatch","patch":"` + patch + `"`))
		object, err := client.create()
		check(t, err)
		equal(t, "the patched field", object.Data["injected"], "yes")
		equal(t, "version", hook.Last().APIVersion, "admission.k8s.io/"+version)
		equal(t, "path", hook.Last().URL.Path, "/mutate")

		hook.Set(responding(`"allowed":false,"status":{"message":"needs an owner"}`))
		_, err = client.create()
		contains(t, "the error", fmt.Sprint(err), "needs an owner")
	}
}

func TestOtherKindsPassByteForByte(t *testing.T) {
	// Not parallel: each body must arrive within the time limit on bodies.
	hook, p, _ := startAdmission(t, patient)
	for kind, size := range map[string]int{"AdmissionReview": 16 * mebibyte, "ConversionReview": 16 * mebibyte, "ImageReview": 100} {
		document := func(fill string) []byte {
			return fmt.Appendf(nil, "{ \"spec\":{\"n\":1.0e0, \"s\":\"\\u00e9<%s\"},\r\n\t\"kind\":%q }\n", bytes.Repeat([]byte(fill), size), kind)
		}
		review, reply := document("q"), document("r")
		hook.Set(always(fakehook.Reply{Status: 201, Body: reply}))
		got := want(t, p.Post("/", review), "forwarded")
		equal(t, kind+" status", got.Code, 201)
		equal(t, kind+" arrived unchanged", bytes.Equal(hook.Last().Body, review), true)
		equal(t, kind+" reply came back unchanged", bytes.Equal(got.Body, reply), true)
	}
	equal(t, "reviews of other kinds", p.Metric("breakwater_reviews_total", "kind=Other"), 2)
}

func TestAdmissionIsCappedButNeverCachedMergedOrRepeated(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient, "limits: {maxConcurrent: 3, maxQueueWait: 25s}")
	review := harness.AdmissionReview("same", 10)
	gate := hold(hook, fakehook.Healthy)
	replies := send(t.Context(), p, "/", slices.Repeat([][]byte{review}, 5)...)
	awaitMetric(t, p, 2, "breakwater_queue_length", "kind=AdmissionReview")
	awaitInFlight(t, hook, 3)
	close(gate)
	wantAll(t, replies, "forwarded")
	equal(t, "peak at the webhook", hook.Peak(), 3)

	// A pooled connection that dies after the webhook has acted looks like an idle one that closed.
	hook.Set(always(fakehook.Reply{Raw: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }}))
	wantFailure(t, p.Post("/", review), "upstream_error")
	equal(t, "calls", hook.Calls(), 6)
}

func TestAdmissionFailureArrivesBeforeTheCallersTimeout(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		onFailure string
		policy    registrationv1.FailurePolicyType
		// message is part of the error; empty if the object is admitted.
		message string
	}{
		{"error", registrationv1.Fail, "failed calling webhook"},
		{"error", registrationv1.Ignore, ""},
		{"deny", registrationv1.Ignore, "denied the request"},
	} {
		for _, version := range versions() {
			t.Run(fmt.Sprint(c.onFailure, " ", c.policy, " ", version), func(t *testing.T) {
				t.Parallel()
				hook, p, e := startAdmission(t, "breaker: {failures: 1, openFor: 10m}", "admission: {onFailure: "+c.onFailure+"}")
				hook.Set(fakehook.Hung)
				client := newAdmissionClient(t, e, version, c.policy)
				for _, outcome := range []string{"deadline", "circuit_open"} {
					_, err := client.create()
					equal(t, "admitted", err == nil, c.message == "")
					contains(t, "the error", fmt.Sprint(err), c.message)
					// Had the client timed out first, the outcome would be caller_left.
					awaitMetric(t, p, 1, "breakwater_reviews_total", "kind=AdmissionReview", "outcome="+outcome)
					awaitMetric(t, p, 2, "breakwater_circuit_state", "kind=AdmissionReview")
				}
				equal(t, "calls", hook.Calls(), 1)
			})
		}
	}
}

func TestAdmissionOnFailureDenyCoversABodyTooLargeToRead(t *testing.T) {
	t.Parallel()
	hook, p, _ := startAdmission(t, "admission: {onFailure: deny}")
	got := want(t, p.Post("/", harness.AdmissionReview("the-uid", 21*mebibyte)), "too_large")
	equal(t, "HTTP status", got.Code, http.StatusOK)
	contains(t, "the reply", string(got.Body), `"uid":"the-uid"`)
	contains(t, "the reply", string(got.Body), `"allowed":false`)
	equal(t, "calls", hook.Calls(), 0)
}

func TestAdmissionMayTakeLongerThanTheDefaultDeadline(t *testing.T) {
	t.Parallel()
	hook, p := start(t)
	hook.Set(slowly(3500 * time.Millisecond))
	want(t, p.Post("/?timeout=30s", harness.AdmissionReview("uid", 10)), "forwarded")
	equal(t, "late calls", p.Metric("breakwater_upstream_late_calls_total"), 0)
}

func TestHungWebhookCostsItsNeighboursNothing(t *testing.T) {
	t.Parallel()
	hung, healthy := fakehook.Start(t, fakehook.Options{}, fakehook.Hung), healthyHook(t)
	limits := "limits: {maxConcurrent: 1, maxQueue: 2, maxQueueWait: 25s}"
	p := harness.Start(t, harness.Options{Config: harness.Config{Webhooks: []harness.Webhook{
		{Name: "healthy", URL: healthy.URL, Settings: []string{patient, limits}},
		{Name: "hung", URL: hung.URL, Settings: []string{patient, limits, "path: /a/b"}},
	}}.YAML()})
	send(t.Context(), p, "/a/b/c", tokenReviews("good", 3)...)
	awaitMetric(t, p, 2, "breakwater_queue_length", "webhook=hung")

	for _, path := range []string{"/", "/a", "/a/bc"} {
		want(t, p.Post(path, harness.TokenReview("good-alice")), "allowed")
		equal(t, "path at the webhook", healthy.Last().URL.Path, path)
	}
	want(t, p.Post("/a/b", harness.TokenReview("good-alice")), "queue_full")
	equal(t, "allows by the healthy one", p.Metric("breakwater_reviews_total", "webhook=healthy", "outcome=allowed"), 3)
	equal(t, "peak at the hung one", hung.Peak(), 1)
}
