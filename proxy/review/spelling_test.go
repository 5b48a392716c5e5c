package review

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"
)

const (
	reviewHead = `{"kind":"TokenReview","apiVersion":"authentication.k8s.io/v1beta1",`
	tokenSpec  = `"spec":{"token":"a\"}b\\","audiences":["x"]}`
	from134    = reviewHead + `"metadata":{},` + tokenSpec + `,"status":{"user":{}}}` + "\n"
	upTo133    = reviewHead + `"metadata":{"creationTimestamp":null},` + tokenSpec + `,"status":{"user":{}}}` + "\n"
)

func canonical(body string) string {
	head, rest, tail := Canonical([]byte(body))
	return head + string(rest) + tail
}

func sameReviews() []string {
	return []string{
		strings.Replace(from134, `"spec":`, `"spec": `, 1), strings.Replace(from134, `,"status"`, "\n,\"status\"", 1),
		from134, upTo133, strings.TrimSpace(upTo133), reviewHead + tokenSpec + "}",
		" {\t" + tokenSpec + ` , "status" : {} , "apiVersion":"authentication.k8s.io/v1beta1","kind":"TokenReview" } `,
	}
}

func otherReviews() []string {
	var all []string
	for _, edit := range [][2]string{
		{"v1beta1", "v1"}, {"TokenReview", "SubjectAccessReview"}, {`["x"]`, `["y"]`}, {`["x"]`, `["x"],"future":1`},
		{`null}`, `null,"labels":{"a":"b"}}`}, {`null`, `"2020-01-01T00:00:00Z"`}, {`{"user":{}}`, `{"authenticated":true}`},
		{`"status"`, `"Status"`}, {`"status"`, `"st\u0061tus"`}, {`"status":{"user":{}}`, `"extra":{}`},
		{`"metadata"`, `"spec":{"token":"other"},"metadata"`}, {`"metadata"`, `"Spec":{"token":"other"},"metadata"`},
		{`"metadata"`, `"metadata":{},"metadata"`}, {"}\n", "},"}, {"}\n", ",}"}, {"}\n", "}{}"}, {"}\n", ""}, {"}\n", "}\v"},
		{`,"spec"`, `"spec"`}, {`"spec":`, `"spec"`}, {`{"kind"`, `,"kind"`},
	} {
		all = append(all, strings.Replace(upTo133, edit[0], edit[1], 1))
	}
	return all
}

func TestOneReviewHasOneSpelling(t *testing.T) {
	for _, body := range sameReviews() {
		if got := canonical(body); got != from134 {
			t.Errorf("%s became %s", body, got)
		}
	}
	for _, body := range otherReviews() {
		if canonical(body) == from134 {
			t.Errorf("%s passed for another review", body)
		}
	}
	const access = `{"kind":"SubjectAccessReview","apiVersion":"authorization.k8s.io/v1","metadata":{},"spec":{"user":"a"},"status":{"allowed":false}}` + "\n"
	if older := string(Respell([]byte(access))); older == access || canonical(older) != access {
		t.Errorf("%s became %s", older, canonical(older))
	}
	if string(Respell([]byte(from134))) != upTo133 || string(Respell([]byte(upTo133))) != from134 {
		t.Error("Respell does not lead from each spelling to the other")
	}
}

func TestCanonicalAllocatesNothing(t *testing.T) {
	body := []byte(upTo133)
	// The race detector empties pools at random, so it is the best of several runs that counts.
	fewest := math.Inf(1)
	for range 100 {
		fewest = min(fewest, testing.AllocsPerRun(1, func() { Canonical(body) }))
	}
	if fewest != 0 {
		t.Errorf("%v allocations", fewest)
	}
}

// A body is as valid as its spelling, and says the same to a reader that ignores case.
func FuzzCanonical(f *testing.F) {
	for _, body := range append(sameReviews(), otherReviews()...) {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		spelt := []byte(canonical(string(body)))
		var was, is struct{ Kind, APIVersion, Spec json.RawMessage }
		wasErr, isErr := json.Unmarshal(body, &was), json.Unmarshal(spelt, &is)
		if (wasErr == nil) != (isErr == nil) || !reflect.DeepEqual(was, is) || !bytes.Equal(spelt, []byte(canonical(string(spelt)))) {
			t.Fatalf("%q became %q", body, spelt)
		}
	})
}
