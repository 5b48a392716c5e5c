package review

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	admission "k8s.io/api/admission/v1"
	authentication "k8s.io/api/authentication/v1"
	authorization "k8s.io/api/authorization/v1"
	imagepolicy "k8s.io/api/imagepolicy/v1alpha1"
	kjson "sigs.k8s.io/json"
)

const (
	secret     = "s3cr3t.marker"
	tokenHead  = `"kind":"TokenReview","apiVersion":"authentication.k8s.io/v1"`
	accessHead = `"kind":"SubjectAccessReview","apiVersion":"authorization.k8s.io/v1"`
)

func decode[T any](data []byte) (value T, err error) {
	err = kjson.UnmarshalCaseSensitivePreserveInts(data, &value)
	return value, err
}

type parseCase struct {
	body  string
	kind  Kind
	token string
	// problem is part of the error, if there is one.
	problem string
}

func parseCases() []parseCase {
	return []parseCase{
		{`{` + tokenHead + `,"spec":{"token":"a\u0062"}}`, TokenReview, "ab", ""},
		{`{` + tokenHead + `,"spec":{"token":"a","token":"b","Token":"c"}}`, TokenReview, "b", ""},
		{`{` + accessHead + `,"spec":{"user":"ann","token":7}}`, AccessReview, "", ""},
		{`{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":"u"}}`, AdmissionReview, "", ""},
		{`{"kind":"ImageReview","spec":[]}`, Other, "", ""},
		{`{` + tokenHead + `,"Spec":{"token":"` + secret + `"}}`, TokenReview, "", "spec.token"},
		{`{` + tokenHead + `,"spec":{"token":["` + secret + `"]}}`, TokenReview, "", "spec.token"},
		{`{"kind":"TokenReview","apiVersion":"` + secret + `"}`, TokenReview, "", "apiVersion"},
		{`{"kind":"SubjectAccessReview"}`, AccessReview, "", "apiVersion"},
		{`{"Kind":"TokenReview"}`, Unknown, "", `"kind"`},
		{`["` + secret + `"]`, Unknown, "", `"kind"`},
		{`{"kind":` + secret, Unknown, "", "not valid JSON"},
		{``, Unknown, "", "not valid JSON"},
		{strings.Repeat("[", 20_000), Unknown, "", "not valid JSON"},
	}
}

func TestParse(t *testing.T) {
	for _, tc := range parseCases() {
		got, err := Parse([]byte(tc.body))
		if got.Kind != tc.kind || got.Token.Reveal() != tc.token || (err != nil) != (tc.problem != "") ||
			err != nil && (!strings.Contains(err.Error(), tc.problem) || strings.Contains(err.Error(), secret)) {
			t.Errorf("%.100s: got %s, token %q, error %v", tc.body, got.Kind, got.Token.Reveal(), err)
		}
	}
}

// FuzzParse holds Parse to the Kubernetes types: we must judge the token that the webhook will.
func FuzzParse(f *testing.F) {
	for _, tc := range parseCases() {
		f.Add([]byte(tc.body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		got, err := Parse(body)
		want, theirErr := decode[authentication.TokenReview](body)
		valid := theirErr == nil && want.Kind == "TokenReview" && want.Spec.Token != "" &&
			(want.APIVersion == string(TokenV1) || want.APIVersion == string(TokenV1beta1))
		switch {
		case err != nil && valid:
			t.Fatalf("a valid review was refused: %v", err)
		case err != nil:
		case !json.Valid(body) || got.Kind == Unknown:
			t.Fatalf("accepted as %s", got.Kind)
		case theirErr == nil && (got.Kind == TokenReview) != valid, valid && got.Token.Reveal() != want.Spec.Token:
			t.Fatalf("read %s with token %q; Kubernetes reads %+v", got.Kind, got.Token.Reveal(), want)
		case got.Kind == TokenReview:
			_, again := NewTokenReview(got.APIVersion, got.Token)
			if back, err := Parse(again); err != nil || back.Token.Reveal() != got.Token.Reveal() {
				t.Fatalf("our own review %s reads back as %q, %v", again, back.Token.Reveal(), err)
			}
		}
	})
}

func TestSniffReadsACutBody(t *testing.T) {
	const head = `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1",`
	for prefix, want := range map[string]Review{
		head + `"request":{"kind":{"kind":"Pod"},"uid":"u-1","object":{"uid":"x`: {Kind: AdmissionReview, APIVersion: "admission.k8s.io/v1", UID: "u-1"},
		head + `"uid":"outer","request":{"uid":"cu`:                              {Kind: AdmissionReview, APIVersion: "admission.k8s.io/v1"},
		`{"metadata":{"kind":"Pod"},` + accessHead + `,"spec":{"gro`:             {Kind: AccessReview, APIVersion: AccessV1},
		`{"apiVersion":"audit.k8s.io/v1","items":[{"kind":"Event"`:               {Kind: Other, Subkind: AuditBatch, APIVersion: "audit.k8s.io/v1"},
		`{"kind":"Subj`: {},
		`[]`:            {},
	} {
		if got := Sniff(strings.NewReader(prefix)); got != want {
			t.Errorf("%s: got %#v", prefix, got)
		}
	}
}

func TestSniffFindsTheUIDBehindAnyObjectInLittleMemory(t *testing.T) {
	for name, object := range map[string]string{
		"a long string": `"` + strings.Repeat(`a\u003c\"\\`, 1<<19) + `"`,
		"many members":  `{` + strings.Repeat(`"uid":"}]\"", `, 1<<19) + `"uid":7}`,
		"deep nesting":  strings.Repeat("[", 1<<20) + strings.Repeat("]", 1<<20),
		"white space":   strings.Repeat(" ", 4<<20) + "null",
	} {
		body := strings.NewReader(`{"request":{"object":` + object + `,"\u0075id":"u-1"},"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}`)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got := Sniff(body)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; got.Kind != AdmissionReview || got.UID != "u-1" || used > 256<<10 {
			t.Errorf("behind %s: %s %q, in %d bytes", name, got, got.UID, used)
		}
	}
}

// FuzzSniff checks that whatever is sniffed, the reply made from it denies.
func FuzzSniff(f *testing.F) {
	for _, tc := range parseCases() {
		f.Add([]byte(tc.body), "cause")
	}
	f.Add([]byte(`{"kind":"AdmissionReview","apiVersion":"\"","request":{"uid":"\",\"allowed\":true"`), `","allowed":true,"x":"`)
	f.Fuzz(func(t *testing.T, prefix []byte, message string) {
		head := Sniff(strings.NewReader(string(prefix)))
		body := head.Deferral(message).Body
		if head.Subkind == ImageReview {
			if got, err := decode[imagepolicy.ImageReview](body); err != nil || got.Status.Allowed || got.Kind != "ImageReview" {
				t.Fatalf("%s does not deny: %v", body, err)
			}
		} else if head.Kind == AdmissionReview {
			if got, err := decode[admission.AdmissionReview](body); err != nil || got.Response.Allowed || string(got.Response.UID) != head.UID {
				t.Fatalf("%s does not deny %q: %v", body, head.UID, err)
			}
		} else if got, err := decode[authorization.SubjectAccessReview](body); err != nil || got.Status.Allowed || !got.Status.Denied {
			t.Fatalf("%s does not deny: %v", body, err)
		}
	})
}

func TestTokenIsUnprintable(t *testing.T) {
	r, _ := NewTokenReview(TokenV1, NewToken(secret))
	holder := struct{ hidden, Shown Review }{r, r}
	encoded, err := json.Marshal(holder)
	if err != nil {
		t.Fatal(err)
	}
	printed := string(encoded)
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
		printed += fmt.Sprintf(verb, holder) + fmt.Sprintf(verb, r.Token)
	}
	if strings.Contains(printed, secret) {
		t.Errorf("printed: %s", printed)
	}
}
