package review

import (
	"bytes"
	"slices"
)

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
	rest, separator := skipSpace(body), byte('{')
	for len(rest) > 0 && rest[0] == separator {
		separator = ','
		var key, value []byte
		if key, rest = cutValue(skipSpace(rest[1:])); len(rest) == 0 || rest[0] != ':' {
			return e, false
		}
		rest = skipSpace(rest[1:])
		at := len(body) - len(rest)
		if value, rest = cutValue(rest); value == nil {
			return e, false
		}
		var earlier []byte
		switch string(key) {
		case `"kind"`:
			earlier, e.kind = e.kind, value
		case `"apiVersion"`:
			earlier, e.version = e.version, value
		case `"metadata"`:
			earlier, e.metadata, e.metadataAt = e.metadata, value, at
		case `"spec"`:
			earlier, e.spec = e.spec, value
		case `"status"`:
			earlier, e.status = e.status, value
		default:
			return e, false
		}
		if earlier != nil {
			return e, false
		}
	}
	ok = len(rest) > 0 && rest[0] == '}' && len(skipSpace(rest[1:])) == 0 && e.spec != nil && e.frame()
	return e, ok
}

// frame sets head and tail, if there is nothing but the spec to base a verdict on.
func (e *envelope) frame() bool {
	const (
		token, access             = `{"kind":"TokenReview","apiVersion":"`, `{"kind":"SubjectAccessReview","apiVersion":"`
		toSpec                    = `","metadata":{},"spec":`
		tokenStatus, accessStatus = `{"user":{}}`, `{"allowed":false}`
	)
	kind, status := `"TokenReview"`, tokenStatus
	e.tail = `,"status":` + tokenStatus + "}\n"
	if string(e.kind) != kind {
		kind, status = `"SubjectAccessReview"`, accessStatus
		e.tail = `,"status":` + accessStatus + "}\n"
	}
	switch version, isToken := e.version, status == tokenStatus; {
	case isToken && string(version) == `"`+string(TokenV1)+`"`:
		e.head = token + string(TokenV1) + toSpec
	case isToken && string(version) == `"`+string(TokenV1beta1)+`"`:
		e.head = token + string(TokenV1beta1) + toSpec
	case !isToken && string(version) == `"`+string(AccessV1)+`"`:
		e.head = access + string(AccessV1) + toSpec
	case !isToken && string(version) == `"`+string(AccessV1beta1)+`"`:
		e.head = access + string(AccessV1beta1) + toSpec
	}
	return e.head != "" && string(e.kind) == kind && emptyOr(e.metadata, metadataUpTo133) && emptyOr(e.status, status)
}

func emptyOr(value []byte, zero string) bool {
	return value == nil || string(value) == "{}" || string(value) == zero
}

func skipSpace(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == '\n' || text[0] == '\r' || text[0] == '\t') {
		text = text[1:]
	}
	return text
}

// cutValue cuts a string or an object, and the space after it, off the front of
// text that may be anything. It does not look inside: a value that is not valid
// equals none that has been parsed.
func cutValue(text []byte) (value, rest []byte) {
	if len(text) == 0 || text[0] != '"' && text[0] != '{' {
		return nil, nil
	}
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '{':
			depth++
		case '}':
			depth--
		case '"':
			if i = closingQuote(text, i); i < 0 {
				return nil, nil
			}
		}
		if depth == 0 {
			return text[:i+1], skipSpace(text[i+1:])
		}
	}
	return nil, nil
}

// closingQuote returns where the string that opens at start ends, or -1.
func closingQuote(text []byte, start int) int {
	for i := start + 1; ; i++ {
		next := bytes.IndexByte(text[i:], '"')
		if next < 0 {
			return -1
		}
		i += next
		escapes := 0
		for text[i-1-escapes] == '\\' {
			escapes++
		}
		if escapes%2 == 0 {
			return i
		}
	}
}
