package review

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
)

// Saved and shared cache keys are hashes of a body's spelling. These digests were made
// by release b4dabcb: if one changes, an upgrade loses allows.
func TestSpellingsAreThoseOfSavedKeys(t *testing.T) {
	const (
		token  = `{"kind":"TokenReview","apiVersion":"authentication.k8s.io/v1",`
		access = `{"kind":"SubjectAccessReview","apiVersion":"authorization.k8s.io/v1",`
	)
	beta := func(body string) string { return strings.Replace(body, "/v1", "/v1beta1", 1) }
	for i, tc := range []struct{ digest, body string }{
		{"84f8fd39bc9d", token + `"metadata":{},"spec":{"token":"a"},"status":{"user":{}}}` + "\n"},
		{"84f8fd39bc9d", token + `"metadata":{"creationTimestamp":null},"spec":{"token":"a"},"status":{"user":{}}}`},
		{"4eecac8c4d90", beta(token) + "\r\n \"spec\" :\t{ \"token\": \"a\\\"}\\\\\", \"token\":\"\xff\\ud800\" } } "},
		{"8762d9e74e50", token + `"metadata":null,"spec":{"token":"a"}}`},
		{"6887e955ca62", token + `"metadata":{ },"spec":{"token":"a"}}`},
		{"ebd4ffab59c1", token + `"sp\u0065c":{"token":"a"}}`},
		{"76ab7e9a2f88", token + `"spec":{"token":"a"},"spec":{"token":"b"}}`},
		{"f35389ec9f52", token + `"spec":{"token":"a"},"status":{"allowed":false}}`},
		{"84bb0eafcc65", access + `"metadata":{},"spec":{"user":"a","groups":["\u003c"]},"status":{"allowed":false}}`},
		{"97c677dd4456", beta(access) + `"status":{},"spec":{"user":"a"}}`},
		{"b8aa6b3c453e", access + `"spec":"a"}`},
		{"4ceb7a05d476", access + `"spec":null}`},
		{"10662215477e", access + `"spec":[]}`},
	} {
		got := fmt.Sprintf("%.6x", sha256.Sum256([]byte(canonical(tc.body))))
		if got != tc.digest {
			t.Errorf("body %d has the digest %s, not %s", i, got, tc.digest)
		}
	}
}
