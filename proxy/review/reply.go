package review

import (
	"errors"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strings"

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

// Answer is a healthy reply. A token or access review's holds no spec and no
// token; send it through Fill.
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
	answer, err := r.decode(reply.Body)
	if err != nil || !isObject(reply.Body) {
		return Answer{}, ErrNotAReview
	}
	body, err := r.trim(reply.Body, answer.Verdict)
	if err != nil {
		return Answer{}, err
	}
	if answer.Verdict == Allow {
		body = punch(body, r.Token.Reveal())
	} else {
		body = redactJSON(body, r)
	}
	answer.Reply = Reply{Status: reply.Status, ContentType: JSON, Body: body}
	return answer, nil
}

// decode uses kube-apiserver's own types, so that a reply it would
// reject is never an allow here. v1beta1 has the same status as v1.
func (r Review) decode(body []byte) (Answer, error) {
	if r.Kind == TokenReview {
		wire, err := unmarshal[authentication.TokenReview](body)
		if err != nil || !wire.Status.Authenticated {
			return Answer{Verdict: Deny, Uncached: wire.Status.Error != ""}, err
		}
		return Answer{Verdict: Allow, User: wire.Status.User.Username}, nil
	}
	wire, err := unmarshal[authorization.SubjectAccessReview](body)
	status := wire.Status
	answer := Answer{Verdict: NoOpinion, Transient: status.EvaluationError != "" || status.Allowed && status.Denied}
	if status.Denied {
		answer.Verdict = Deny
	} else if status.Allowed {
		answer.Verdict = Allow
	}
	return answer, err
}

// trim rewrites a reply in the version asked, without the echoed spec.
func (r Review) trim(object []byte, verdict Verdict) ([]byte, error) {
	out := r.appendHeader(make([]byte, 0, 256))
	for m := range members(object) {
		switch {
		// kube-apiserver reads these two, and only these, in any case.
		case strings.EqualFold(m.key, "kind"):
			if !absentOr(m.value, r.Kind.String()) {
				return nil, ErrWrongKind
			}
		case strings.EqualFold(m.key, "apiVersion"):
			if !absentOr(m.value, string(r.APIVersion)) {
				return nil, ErrWrongKind
			}
		case strings.EqualFold(m.key, "spec"):
		case m.key == "metadata" && verdict == Deny: // redacting a timestamp would spoil the reply
		default:
			out = append(append(out, ','), m.text...)
		}
	}
	return append(out, '}'), nil
}

func absentOr(value []byte, want string) bool {
	if value[0] != '"' {
		return string(value) == "null"
	}
	text := unquote(value)
	return text == "" || text == want
}

// readErrorPage keeps a denial by HTTP status, less any echo of the token.
func (r Review) readErrorPage(reply Reply) Answer {
	page := Reply{Status: reply.Status, ContentType: JSON}
	switch {
	case !isValid(reply.Body):
		page.ContentType, page.Body = Text, redactText(reply.Body, r.Token.Reveal())
	case isObject(reply.Body):
		var kept []string
		for m := range members(reply.Body) {
			if !strings.EqualFold(m.key, "spec") {
				kept = append(kept, string(m.text))
			}
		}
		page.Body = redactJSON([]byte("{"+strings.Join(kept, ",")+"}"), r)
	default:
		page.Body = redactJSON(slices.Clone(reply.Body), r)
	}
	if len(page.Body) > maxErrorPage {
		page.ContentType, page.Body = Text, nil
	}
	return Answer{Reply: page, Verdict: Deny, Uncached: true}
}
