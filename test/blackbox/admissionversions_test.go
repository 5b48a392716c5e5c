package blackbox

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	admissionv1beta1 "k8s.io/api/admission/v1beta1"

	"github.com/breakwater/breakwater/test/internal/fakehook"
)

// betaReview has spacing, escapes and a number that encoding it again would change.
const betaReview = `{ "kind":"AdmissionReview",	"apiVersion":"admission.k8s.io/v1beta1",
 "request":{"uid":"beta-uid", "object":{"n":1.0e0,"s":"\u00e9<"}} }` + "\n"

func TestAdmissionV1beta1PassesByteForByte(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient, "admission: {onFailure: deny}")
	for _, allowed := range []bool{true, false} {
		// Unlike v1, v1beta1 lets a reply leave out its kind, version and uid.
		reply := fmt.Sprintf("{ \"response\":{\"warnings\":[\"\\u00e9<\"],\r\n\t\"allowed\":%t} }\n", allowed)
		hook.Set(always(fakehook.Text(http.StatusOK, reply)))
		got := want(t, p.Post("/", []byte(betaReview)), "forwarded")
		equal(t, "HTTP status", got.Code, http.StatusOK)
		equal(t, "the review at the webhook", string(hook.Last().Body), betaReview)
		equal(t, "the reply", string(got.Body), reply)
	}
}

func TestAdmissionV1beta1IsDeniedInItsOwnVersion(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient, "admission: {onFailure: deny}")
	hook.Set(fakehook.Broken)
	got := want(t, p.Post("/", []byte(betaReview)), "upstream_error")
	equal(t, "HTTP status", got.Code, http.StatusOK)
	var reply admissionv1beta1.AdmissionReview
	check(t, json.Unmarshal(got.Body, &reply))
	if reply.Response == nil {
		t.Fatalf("the reply has no response: %s", got.Body)
	}
	equal(t, "apiVersion", reply.APIVersion, "admission.k8s.io/v1beta1")
	equal(t, "kind", reply.Kind, "AdmissionReview")
	equal(t, "uid", reply.Response.UID, "beta-uid")
	equal(t, "allowed", reply.Response.Allowed, false)
}
