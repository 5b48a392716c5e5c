package review

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	authentication "k8s.io/api/authentication/v1"
	authorization "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// holds reports whether any key or string in a body, duplicates included, has the text.
func holds(body []byte, text string) bool {
	dec := json.NewDecoder(bytes.NewReader(bytes.ReplaceAll(body, []byte(hole), []byte("•"))))
	dec.UseNumber()
	for {
		token, err := dec.Token()
		if err != nil {
			return bytes.Contains(body, []byte(text))
		}
		if s, ok := token.(string); ok && strings.Contains(s, text) {
			return true
		}
	}
}

// FuzzReadToken checks that kube-apiserver reads from our copy of a reply what
// it would from the original. A token of any shape must leave that so; one that
// cannot be mistaken for JSON's own text must also be gone from what we keep.
func FuzzReadToken(f *testing.F) {
	for _, tc := range replyCases() {
		for _, token := range []string{secret, "e", "status", `"`} {
			f.Add([]byte(tc.body), token)
		}
	}
	f.Add([]byte(`{"metadata":{"creationTimestamp":"2020-01-01T00:00:00Z"},"status":{"audiences":["a"],"error":"e","user":{"groups":["2"]}}}`), "2")
	f.Fuzz(func(t *testing.T, body []byte, token string) {
		if token == "" || !utf8.ValidString(token) {
			return // Parse gives no such token
		}
		r := asking(token)
		if page, err := read(r, 401, string(body)); err != nil || page.Verdict != Deny || token == secret && json.Valid(body) && holds(page.Body, token) {
			t.Fatalf("as a 401: verdict %d, %q, %v", page.Verdict, page.Body, err)
		}

		want, theirErr := decode[authentication.TokenReview](body)
		answer, err := read(r, 200, string(body))
		if err != nil {
			lower := strings.ToLower(strings.ToUpper(string(body)))
			mayNameAKind := strings.Contains(lower, "kind") || strings.Contains(lower, "apiversion") || strings.Contains(lower, `\u`)
			if theirErr == nil && isObject(body) && !mayNameAKind {
				t.Fatalf("a reply that Kubernetes reads was refused: %v", err)
			}
			return
		}
		sent := answer.Fill(r.Token).Body
		got, err := decode[authentication.TokenReview](sent)
		switch allowed := want.Status.Authenticated; {
		case theirErr != nil || err != nil:
			t.Fatalf("the original gives %v, and our copy %q gives %v", theirErr, sent, err)
		case (answer.Verdict == Allow) != allowed || got.Status.Authenticated != allowed || got.Kind != "TokenReview" || got.APIVersion != string(TokenV1):
			t.Fatalf("verdict %d with %q", answer.Verdict, sent)
		case allowed && (!equality.Semantic.DeepEqual(got.Status.User, want.Status.User) || answer.User != want.Status.User.Username):
			t.Fatalf("the identity %+v became %+v", want.Status, got.Status)
		case allowed && !slices.Equal(got.Status.Audiences, want.Status.Audiences):
			t.Fatalf("the audiences %q became %q", want.Status.Audiences, got.Status.Audiences)
		case !allowed && (got.Status.Error == "") != (want.Status.Error == ""):
			t.Fatalf("status.error, which decides caching, went from %q to %q", want.Status.Error, got.Status.Error)
		case got.Spec.Token != "" || token == secret && holds(answer.Body, token):
			t.Fatalf("the token is still in %q", answer.Body)
		}
	})
}

func FuzzReadAccess(f *testing.F) {
	for _, status := range []string{`{"allowed":true,"reason":"r"}`, `{"denied":true}`, `{"Allowed":true}`, `{"allowed":true,"denied":true}`, `{"evaluationError":"e"}`} {
		f.Add([]byte(`{` + accessHead + `,"metadata":{},"spec":{"user":"ann"},"status":` + status + `}`))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		answer, err := read(Review{Kind: AccessReview, APIVersion: AccessV1}, 200, string(body))
		if err != nil {
			return
		}
		original, theirErr := decode[authorization.SubjectAccessReview](body)
		got, err := decode[authorization.SubjectAccessReview](answer.Body)
		want := original.Status
		if theirErr != nil || err != nil || got.Status != want {
			t.Fatalf("%+v (%v) became %+v (%v)", want, theirErr, got.Status, err)
		}
		if (answer.Verdict == Allow) != (want.Allowed && !want.Denied) || (answer.Verdict == Deny) != want.Denied ||
			want.EvaluationError != "" && !answer.Transient {
			t.Fatalf("%+v has verdict %d, transient %t", want, answer.Verdict, answer.Transient)
		}
	})
}
