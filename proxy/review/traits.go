package review

import "cmp"

// Subkind tells apart the reviews of kind Other that kube-apiserver treats in their own way.
type Subkind uint8

// The subkinds.
const (
	NoSubkind Subkind = iota
	ImageReview
	ConversionReview
)

func subkindNamed(name string) Subkind {
	switch name {
	case "ImageReview":
		return ImageReview
	case "ConversionReview":
		return ConversionReview
	default:
		return NoSubkind
	}
}

// Repeatable reports whether kube-apiserver itself asks again after an error, so
// that a webhook must already cope with getting the review twice.
func (r Review) Repeatable() bool { return r.Kind.Cacheable() || r.Subkind == ImageReview }

// Spread reports whether kube-apiserver sends the review over HTTP/1.1, so that a
// Service spreads such calls over its pods.
func (r Review) Spread() bool { return r.Kind == AdmissionReview || r.Subkind == ConversionReview }

// Admits reports whether the review decides if an object is admitted.
func (r Review) Admits() bool { return r.Kind == AdmissionReview || r.Subkind == ImageReview }

// Source is who is behind the review: a token, a user or, for an image, a
// namespace. It is empty if the review does not say.
func (r Review) Source() string { return cmp.Or(r.Token.Reveal(), r.User, r.Requester) }

// UserIn returns whom an allow of this review is for, less any echo of the token.
func (r Review) UserIn(allow Answer) string {
	if r.Kind != TokenReview {
		return r.User
	}
	return allow.Username(NewToken(redacted))
}

// textAt returns the string under a path of keys in a valid object, or "".
func textAt(value []byte, path ...string) string {
	for _, key := range path {
		if !isObject(value) {
			return ""
		}
		object := value
		value = nil
		for m := range members(object) {
			if m.key == key {
				value = m.value
			}
		}
	}
	if len(value) == 0 || value[0] != '"' {
		return ""
	}
	return unquote(value)
}
