package review

import (
	"cmp"
	"strings"
)

const auditGroup = "audit.k8s.io/"

// Subkind tells apart the reviews of kind Other that kube-apiserver treats in their own way.
type Subkind uint8

// The subkinds.
const (
	NoSubkind Subkind = iota
	ImageReview
	ConversionReview
	AuditBatch
)

// named returns the review with this kind and version, and nothing else.
func named(kind string, version APIVersion) Review {
	r := Review{Kind: Other, APIVersion: version}
	switch {
	case kind == TokenReview.String():
		r.Kind = TokenReview
	case kind == AccessReview.String():
		r.Kind = AccessReview
	case kind == AdmissionReview.String():
		r.Kind = AdmissionReview
	case kind == "ImageReview":
		r.Subkind = ImageReview
	case kind == "ConversionReview":
		r.Subkind = ConversionReview
	case strings.HasPrefix(string(version), auditGroup):
		r.Subkind = AuditBatch
	case kind == "":
		r.Kind = Unknown
	}
	return r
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
