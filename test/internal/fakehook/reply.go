package fakehook

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"
)

// Reply is what the webhook does with a call. It waits for Delay, then for
// Gate, holding its worker through both, and then answers.
type Reply struct {
	Delay time.Duration
	Gate  <-chan struct{}
	// Status defaults to 200, and Content-Type to application/json.
	Status int
	Header http.Header
	Body   []byte
	// Raw, if set, writes the answer itself. The call is no longer in flight.
	Raw http.HandlerFunc
}

// After delays the reply.
func (r Reply) After(delay time.Duration) Reply {
	r.Delay = delay
	return r
}

// Until holds the reply until gate is closed or sent to.
func (r Reply) Until(gate <-chan struct{}) Reply {
	r.Gate = gate
	return r
}

// WithStatus sets the HTTP status.
func (r Reply) WithStatus(status int) Reply {
	r.Status = status
	return r
}

// WithHeader adds a header.
func (r Reply) WithHeader(name, value string) Reply {
	header := http.Header{}
	maps.Copy(header, r.Header)
	header.Set(name, value)
	r.Header = header
	return r
}

func (r Reply) write(w http.ResponseWriter, request *http.Request) {
	if r.Raw != nil {
		r.Raw(w, request)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	maps.Copy(w.Header(), r.Header)
	w.WriteHeader(cmp.Or(r.Status, http.StatusOK))
	_, _ = w.Write(r.Body) // The client may have left long ago.
}

// Text is a reply with exactly this status and body.
func Text(status int, body string) Reply {
	return Reply{Status: status, Body: []byte(body)}
}

// Answer echoes the review, token and all, with this JSON as its status.
func (c Call) Answer(status string) Reply {
	return Reply{Body: fmt.Appendf(nil, `{"apiVersion":%s,"kind":%s,"spec":%s,"status":%s}`,
		Quote(c.APIVersion), Quote(c.Kind), cmp.Or(string(c.Spec), "{}"), status)}
}

// Allow authenticates a TokenReview as user.
func (c Call) Allow(user string) Reply {
	return c.Answer(`{"authenticated":true,"user":{"username":` + Quote(user) + `}}`)
}

// Deny is the plain denial of a TokenReview.
func (c Call) Deny() Reply { return c.Answer(`{"authenticated":false}`) }

// Admit answers an AdmissionReview.
func (c Call) Admit(allowed bool) Reply {
	return Reply{Body: fmt.Appendf(nil, `{"apiVersion":%s,"kind":%s,"response":{"uid":%s,"allowed":%t}}`,
		Quote(c.APIVersion), Quote(c.Kind), Quote(c.UID), allowed)}
}

// Healthy is a script for every kind. It authenticates the token "good-NAME"
// as NAME and denies other tokens, and it allows any access or admission.
func Healthy(c Call) Reply {
	switch c.Kind {
	case "TokenReview":
		if user, ok := strings.CutPrefix(c.Token, "good-"); ok {
			return c.Allow(user)
		}
		return c.Deny()
	case "SubjectAccessReview":
		return c.Answer(`{"allowed":true}`)
	default:
		return c.Admit(true)
	}
}

// Hung is a script that never answers.
func Hung(Call) Reply { return Reply{Gate: make(chan struct{})} }

// Broken is a script that answers 500 at once.
func Broken(Call) Reply { return Text(http.StatusInternalServerError, "backend unavailable") }

// Quote is text as a JSON string.
func Quote(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return string(quoted)
}
