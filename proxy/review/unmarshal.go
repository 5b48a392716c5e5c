package review

import (
	jsonv2 "github.com/go-json-experiment/json"
	kjson "sigs.k8s.io/json"
)

// unmarshal reads JSON as kube-apiserver does.
//
// Kubernetes' decoder makes two slow passes, so a strict one tries first. It too is
// case-sensitive, and it refuses all that decoders disagree about: a repeated key,
// invalid UTF-8, half a surrogate pair, a value of the wrong type. What such a
// document means, and every error, is left to Kubernetes' decoder.
func unmarshal[T any](data []byte) (*T, error) {
	if value := new(T); jsonv2.Unmarshal(data, value) == nil {
		return value, nil
	}
	value := new(T)
	return value, kjson.UnmarshalCaseSensitivePreserveInts(data, value)
}
