package review

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	authentication "k8s.io/api/authentication/v1"
	authorization "k8s.io/api/authorization/v1"
	kjson "sigs.k8s.io/json"
)

func decodesAlike[T any](t *testing.T, data []byte) {
	got, err := unmarshal[T](data)
	want := new(T)
	wantErr := kjson.UnmarshalCaseSensitivePreserveInts(data, want)
	if (err == nil) != (wantErr == nil) || !reflect.DeepEqual(got, want) {
		t.Errorf("%.200q:\n%#v, %v\nKubernetes reads\n%#v, %v", data, got, err, want, wantErr)
	}
}

func FuzzDecodersAgree(f *testing.F) {
	values := []string{`null`, `true`, `"true"`, `0`, `-0`, `1.0`, `1e2`, `1e999`, `9223372036854775808`, `"1"`, `""`, `"\u0000"`, `"\ud83d\ude00"`, `"\ud800"`,
		`"2020-01-01T00:00:00Z"`, `[]`, `[null]`, `[""]`, `[{}]`, `{}`, `{"a":null}`, `{"a":[]}`, `{"":[null]}`}
	paths := []string{"kind", `\u006bind`, "Kind", "apiVersion", "api_version", "TypeMeta", "TypeMeta.kind", "", "-", "metadata", "metadata.generation", "metadata.creationTimestamp",
		"metadata.deletionTimestamp", "metadata.deletionGracePeriodSeconds", "metadata.labels", "metadata.ownerReferences", "metadata.managedFields",
		"spec", "spec.token", "spec.user", "spec.extra", "spec.audiences", "spec.nonResourceAttributes", "spec.resourceAttributes.fieldSelector.requirements",
		"status", "ſtatus", "status.authenticated", "status.Authenticated", "status.user", "status.user.username", "status.user.groups", "status.user.extra",
		"status.error", "status.allowed", "status.denied", "status.evaluationError", "status.evaluation_error"}
	for _, path := range paths {
		for _, value := range values {
			f.Add([]byte(`{"` + strings.ReplaceAll(path, ".", `":{"`) + `":` + value + strings.Repeat("}", strings.Count(path, ".")+1)))
		}
	}
	for _, value := range values {
		f.Add([]byte(value))
		f.Add([]byte(`{"metadata":{"managedFields":[{"time":null,"fieldsV1":` + value + `}]}} `))
	}
	for depth := 9998; depth <= 10001; depth++ {
		f.Add([]byte(`{"x":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + `}`))
		f.Add([]byte(`{"spec":{"user":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + `}}`))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		decodesAlike[request](t, data)
		decodesAlike[authentication.TokenReview](t, data)
		decodesAlike[authorization.SubjectAccessReview](t, data)
		if whole := scanObject(data, func(_, _ []byte) bool { return true }); whole != (json.Valid(data) && isObject(data)) {
			t.Errorf("%.200q: scanObject gives %t", data, whole)
		}
	})
}
