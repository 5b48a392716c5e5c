package review

import "slices"

// The two ways in which kube-apiserver writes a review's empty metadata.
const (
	metadataFrom134 = `{}`
	metadataUpTo133 = `{"creationTimestamp":null}`
)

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
	if e, ok := scanEnvelope(body); ok {
		return e.head, e.spec, e.tail
	}
	return "", body, ""
}

// Respell returns the body as a kube-apiserver on the other side of 1.34 writes
// it, or nil if there is no such spelling.
func Respell(body []byte) []byte {
	e, ok := scanEnvelope(body)
	if !ok || e.metadata == nil {
		return nil
	}
	other := metadataFrom134
	if string(e.metadata) == other {
		other = metadataUpTo133
	}
	return slices.Concat(body[:e.metadataAt], []byte(other), body[e.metadataAt+len(e.metadata):])
}

// envelope is the top-level values of a review, as written.
type envelope struct {
	kind, version, metadata, spec, status []byte
	metadataAt                            int
	head, tail                            string
}

func scanEnvelope(body []byte) (e envelope, ok bool) {
	ok = scanObject(body, func(name, value span) bool {
		var field *[]byte
		switch string(name.in(body)) {
		case `"kind"`:
			field = &e.kind
		case `"apiVersion"`:
			field = &e.version
		case `"metadata"`:
			field, e.metadataAt = &e.metadata, value.start
		case `"spec"`:
			field = &e.spec
		case `"status"`:
			field = &e.status
		default:
			return false
		}
		first := *field == nil
		*field = value.in(body)
		return first
	})
	// Saved keys rest on this: a spec of any other type has always been its own spelling.
	if !ok || e.spec == nil || e.spec[0] != '{' && e.spec[0] != '"' {
		return e, false
	}
	e.head, e.tail = e.frame()
	return e, e.head != ""
}

// frame returns what goes around the spec, if there is nothing else to base a verdict on.
func (e *envelope) frame() (head, tail string) {
	const (
		token, access             = `{"kind":"TokenReview","apiVersion":"`, `{"kind":"SubjectAccessReview","apiVersion":"`
		toSpec                    = `","metadata":{},"spec":`
		tokenStatus, accessStatus = `{"user":{}}`, `{"allowed":false}`
		tokenTail, accessTail     = `,"status":` + tokenStatus + "}\n", `,"status":` + accessStatus + "}\n"
	)
	isToken := string(e.kind) == `"TokenReview"` && emptyOr(e.status, tokenStatus)
	isAccess := string(e.kind) == `"SubjectAccessReview"` && emptyOr(e.status, accessStatus)
	switch version := e.version; {
	case !emptyOr(e.metadata, metadataUpTo133):
	case isToken && string(version) == `"`+string(TokenV1)+`"`:
		return token + string(TokenV1) + toSpec, tokenTail
	case isToken && string(version) == `"`+string(TokenV1beta1)+`"`:
		return token + string(TokenV1beta1) + toSpec, tokenTail
	case isAccess && string(version) == `"`+string(AccessV1)+`"`:
		return access + string(AccessV1) + toSpec, accessTail
	case isAccess && string(version) == `"`+string(AccessV1beta1)+`"`:
		return access + string(AccessV1beta1) + toSpec, accessTail
	}
	return "", ""
}

func emptyOr(value []byte, zero string) bool {
	return value == nil || string(value) == "{}" || string(value) == zero
}
