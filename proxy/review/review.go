// Package review reads and writes the wire formats of Kubernetes webhooks. It
// does no I/O, and none of its errors quotes its input.
package review

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	kjson "sigs.k8s.io/json"
)

// Kind is the sort of review a body holds.
type Kind uint8

// The kinds. Unknown is a body that was not, or could not be, read.
const (
	Unknown Kind = iota
	TokenReview
	AccessReview
	AdmissionReview
	Other
	KindCount
)

func (k Kind) String() string {
	return [KindCount]string{"Unknown", "TokenReview", "SubjectAccessReview", "AdmissionReview", "Other"}[k]
}

// Cacheable reports whether equal reviews of this kind may share one answer.
func (k Kind) Cacheable() bool { return k == TokenReview || k == AccessReview }

// Subkind tells apart the reviews of kind Other that kube-apiserver treats in their own way.
type Subkind uint8

// The subkinds.
const (
	NoSubkind Subkind = iota
	ImageReview
	ConversionReview
	AuditBatch
)

// APIVersion is a review's group and version.
type APIVersion string

// The versions of the kinds whose verdicts we read.
const (
	TokenV1       APIVersion = "authentication.k8s.io/v1"
	TokenV1beta1  APIVersion = "authentication.k8s.io/v1beta1"
	AccessV1      APIVersion = "authorization.k8s.io/v1"
	AccessV1beta1 APIVersion = "authorization.k8s.io/v1beta1"
)

const auditGroup = "audit.k8s.io/"

// Review is what Breakwater needs to know of a request body.
type Review struct {
	Kind       Kind
	Subkind    Subkind
	APIVersion APIVersion
	// Token is set for a TokenReview.
	Token Token
	// User is set for a SubjectAccessReview.
	User string
	// Requester is the user behind an AdmissionReview, or an ImageReview's namespace.
	Requester string
	// UID is an AdmissionReview's, which its reply must carry.
	UID string
	// Probe marks a SubjectAccessReview for one of kube-apiserver's health routes.
	Probe bool
}

func (r Review) String() string { return r.Kind.String() }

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

// request is the part of a body that Parse decodes.
type request struct {
	Kind       string     `json:"kind"`
	APIVersion APIVersion `json:"apiVersion"`
	Spec       struct {
		Token     string          `json:"token"`
		User      json.RawMessage `json:"user"`
		Route     json.RawMessage `json:"nonResourceAttributes"`
		Namespace json.RawMessage `json:"namespace"`
	} `json:"spec"`
	Request struct {
		UID      string `json:"uid"`
		UserInfo struct {
			Username string `json:"username"`
		} `json:"userInfo"`
	} `json:"request"`
}

// Parse reads a request body. Keys are case-sensitive and the last duplicate
// wins, as in kube-apiserver.
func Parse(body []byte) (Review, error) {
	wire, err := unmarshal[request](body)
	if malformed, offset := kjson.SyntaxErrorOffset(err); malformed {
		return Review{}, fmt.Errorf("the body is not valid JSON (at byte %d)", offset)
	}
	// Any other error is a field of the wrong type, which leaves the rest
	// decoded. It matters only in a TokenReview: other specs are not ours to judge.
	r := named(wire.Kind, wire.APIVersion)
	switch r.Kind {
	case Unknown:
		return Review{}, errors.New(`the body is not a JSON object with a "kind"`)
	case TokenReview:
		if r.APIVersion != TokenV1 && r.APIVersion != TokenV1beta1 {
			return r, fmt.Errorf("a TokenReview needs apiVersion %s or %s", TokenV1, TokenV1beta1)
		}
		if err != nil || wire.Spec.Token == "" {
			return r, errors.New("a TokenReview needs a string in spec.token")
		}
		r.Token = NewToken(wire.Spec.Token)
	case AccessReview:
		if r.APIVersion != AccessV1 && r.APIVersion != AccessV1beta1 {
			return r, fmt.Errorf("a SubjectAccessReview needs apiVersion %s or %s", AccessV1, AccessV1beta1)
		}
		_ = json.Unmarshal(wire.Spec.User, &r.User) // it can only lower a rank or match a purge
		var route struct{ Path, Verb string }
		_ = json.Unmarshal(wire.Spec.Route, &route)
		// The verb is any HTTP method that a caller makes up.
		r.Probe = route.Verb == "get" && (route.Path == "/livez" || route.Path == "/readyz" || route.Path == "/healthz")
	case AdmissionReview:
		r.UID, r.Requester = wire.Request.UID, wire.Request.UserInfo.Username
	default:
		if r.Subkind == ImageReview {
			_ = json.Unmarshal(wire.Spec.Namespace, &r.Requester) // it only picks a turn in the queue
		}
	}
	return r, nil
}
