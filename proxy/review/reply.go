package review

import (
	"errors"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	authentication "k8s.io/api/authentication/v1"
	authorization "k8s.io/api/authorization/v1"
)

// The content types of replies that Breakwater writes or rewrites.
const (
	JSON = "application/json"
	Text = "text/plain; charset=utf-8"
)

// maxErrorPage is the longest body kept of a denial by HTTP status. The status
// is the verdict; the body only ends up in kube-apiserver's log.
const maxErrorPage = 4 << 10

// Reply is an HTTP reply to a review.
type Reply struct {
	Status      int
	ContentType string
	Body        []byte
}

// Verdict is what a webhook decided.
type Verdict uint8

// The verdicts. Opaque is a reply that we pass on without reading.
const (
	Opaque Verdict = iota
	Allow
	Deny
	NoOpinion
)

// Answer is a healthy reply. A token or access review's holds only what
// kube-apiserver uses, and no token; send it through Fill.
type Answer struct {
	Reply
	Verdict Verdict
	// Transient marks a verdict that may be passed on but not kept.
	Transient bool
	// Uncached marks a token's denial that kube-apiserver takes for an error, and does not cache.
	Uncached bool
	// User is the name in a token's allow. It may contain the token.
	User string
}

// StatusError is a reply whose HTTP status is neither success nor a denial.
type StatusError int

func (e StatusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("the webhook replied HTTP %d %s", int(e), http.StatusText(int(e))))
}

// The ways in which a successful reply is unreadable, here as in kube-apiserver.
var (
	ErrNotAReview = errors.New("the webhook's reply is not a JSON review")
	ErrWrongKind  = errors.New("the webhook's reply names another kind or apiVersion than it was asked in")
)

// Read finds the verdict in the webhook's reply to r. An error means that the
// webhook gave none.
func (r Review) Read(reply Reply, denyStatuses []int) (Answer, error) {
	switch {
	case r.Kind == TokenReview && slices.Contains(denyStatuses, reply.Status):
		return r.readErrorPage(reply), nil
	case reply.Status < http.StatusOK || reply.Status > http.StatusPartialContent: // client-go's range
		return Answer{}, StatusError(reply.Status)
	case !r.Kind.Cacheable():
		return Answer{Reply: reply}, nil
	}
	if reply.ContentType != JSON && reply.ContentType != "" {
		// client-go takes any content type that it can parse.
		if _, _, err := mime.ParseMediaType(reply.ContentType); err != nil {
			return Answer{}, ErrNotAReview
		}
	}
	answer, status, err := r.decode(reply.Body)
	if err != nil || !isObject(reply.Body) {
		return Answer{}, ErrNotAReview
	}
	if !r.isNamedBy(reply.Body) {
		return Answer{}, ErrWrongKind
	}
	body := append(r.appendHeader(make([]byte, 0, 128+len(status))), `,"status":`...)
	answer.Reply = Reply{Status: reply.Status, ContentType: JSON, Body: append(append(body, status...), '}')}
	return answer, nil
}

// tokenStatus is all that kube-apiserver uses of a token's reply.
type tokenStatus struct {
	Authenticated bool                    `json:"authenticated"`
	User          authentication.UserInfo `json:"user,omitzero"`
	Audiences     []string                `json:"audiences,omitempty"`
	Error         string                  `json:"error,omitempty"`
}

// decode uses kube-apiserver's own types, so that a reply it would reject is never
// an allow here. v1beta1 has the same status as v1. The status is written anew from
// what kube-apiserver uses, since the rest may echo the token in any disguise.
func (r Review) decode(body []byte) (answer Answer, status []byte, err error) {
	if r.Kind == TokenReview {
		wire, err := unmarshal[authentication.TokenReview](body)
		if err != nil {
			return Answer{}, nil, err
		}
		used := tokenStatus{Authenticated: wire.Status.Authenticated, Audiences: wire.Status.Audiences}
		filler := redacted
		if used.Authenticated {
			used.User, filler = wire.Status.User, hole
			answer = Answer{Verdict: Allow, User: used.User.Username}
		} else {
			used.Error = wire.Status.Error
			answer = Answer{Verdict: Deny, Uncached: used.Error != ""}
		}
		status, err = used.encode(r.Token.Reveal(), filler)
		return answer, status, err
	}
	wire, err := unmarshal[authorization.SubjectAccessReview](body)
	if err != nil {
		return Answer{}, nil, err
	}
	used := wire.Status
	answer = Answer{Verdict: NoOpinion, Transient: used.EvaluationError != "" || used.Allowed && used.Denied}
	if used.Denied {
		answer.Verdict = Deny
	} else if used.Allowed {
		answer.Verdict = Allow
	}
	status, err = jsonv2.Marshal(&used, jsonv1.OmitEmptyWithLegacySemantics(true))
	return answer, status, err
}

// isNamedBy reports whether a reply names this kind and version, or none.
// kube-apiserver reads these two keys, and only these, in any case.
func (r Review) isNamedBy(object []byte) bool {
	return scanObject(object, func(name, value []byte) bool {
		switch key := unquote(name); {
		case strings.EqualFold(key, "kind"):
			return absentOr(value, r.Kind.String())
		case strings.EqualFold(key, "apiVersion"):
			return absentOr(value, string(r.APIVersion))
		default:
			return true
		}
	})
}

func absentOr(value []byte, want string) bool {
	return string(value) == "null" || string(value) == `""` || value[0] == '"' && unquote(value) == want
}
