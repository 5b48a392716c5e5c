package review

import (
	"bytes"
	"fmt"
)

const metadataUpTo133 = `{"creationTimestamp":null}`

// frame is what kube-apiserver writes around a review's spec.
type frame struct {
	// These are JSON values.
	kind, version, status string
	// headUpTo133 is the head before Kubernetes 1.34.
	head, headUpTo133, tail string
}

var frames = []frame{
	newFrame(TokenReview, TokenV1, `{"user":{}}`),
	newFrame(TokenReview, TokenV1beta1, `{"user":{}}`),
	newFrame(AccessReview, AccessV1, `{"allowed":false}`),
	newFrame(AccessReview, AccessV1beta1, `{"allowed":false}`),
}

func newFrame(kind Kind, version APIVersion, status string) frame {
	const head = `{"kind":%q,"apiVersion":%q,"metadata":%s,"spec":`
	return frame{
		kind: fmt.Sprintf("%q", kind), version: fmt.Sprintf("%q", version), status: status,
		head: fmt.Sprintf(head, kind, version, "{}"), headUpTo133: fmt.Sprintf(head, kind, version, metadataUpTo133),
		tail: `,"status":` + status + "}\n",
	}
}

// Canonical returns one spelling, head+rest+tail, for all bodies that ask the same
// question. It is the one that kube-apiserver has used since 1.34.
//
// A cached verdict is given without parsing, so two bodies may share a spelling
// only if every JSON reader finds the same in both. The spec is therefore kept
// byte for byte, and only this is levelled out: the order and spacing of the five
// top-level members, and a metadata or status that is absent or empty. A body with
// anything else in it, such as a label or a repeated, escaped or unknown key, is
// its own spelling.
func Canonical(body []byte) (head string, rest []byte, tail string) {
	for _, f := range frames {
		inner, opens := bytes.CutPrefix(body, []byte(f.head))
		inner, closes := bytes.CutSuffix(inner, []byte(f.tail))
		if opens && closes && len(bytes.TrimSpace(inner)) == len(inner) {
			return "", body, "" // whether or not inner is one spec, there is nothing to level
		}
	}
	var kind, version, metadata, spec, status []byte
	plain := scanObject(body, func(name, value []byte) bool {
		var earlier []byte
		switch string(name) {
		case `"kind"`:
			earlier, kind = kind, value
		case `"apiVersion"`:
			earlier, version = version, value
		case `"metadata"`:
			earlier, metadata = metadata, value
		case `"spec"`:
			earlier, spec = spec, value
		case `"status"`:
			earlier, status = status, value
		default:
			return false
		}
		return earlier == nil
	})
	// Saved keys rest on this: a spec of any other type has always been its own spelling.
	if plain && spec != nil && (spec[0] == '{' || spec[0] == '"') && emptyOr(metadata, metadataUpTo133) {
		for _, f := range frames {
			if string(kind) == f.kind && string(version) == f.version && emptyOr(status, f.status) {
				return f.head, spec, f.tail
			}
		}
	}
	return "", body, ""
}

func emptyOr(value []byte, zero string) bool {
	return value == nil || string(value) == "{}" || string(value) == zero
}

// Respell returns a kube-apiserver's body as one on the other side of 1.34 writes
// it, and nil for any other body.
func Respell(body []byte) []byte {
	for _, f := range frames {
		if rest, ok := bytes.CutPrefix(body, []byte(f.head)); ok {
			return append([]byte(f.headUpTo133), rest...)
		}
		if rest, ok := bytes.CutPrefix(body, []byte(f.headUpTo133)); ok {
			return append([]byte(f.head), rest...)
		}
	}
	return nil
}
