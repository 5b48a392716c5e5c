package proxy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"time"
)

// query is a review that kube-apiserver has to make.
type query struct {
	kind       reviewKind
	path, body string
	// timeout is kube-apiserver's, for all its attempts together.
	timeout time.Duration
}

func loginOf(token string) query { return query{login, "/", tokenReview(token), 30 * time.Second} }

func accessBy(user string, object int) query {
	return query{access, "/", fmt.Sprintf(`{"kind":"SubjectAccessReview","apiVersion":"authorization.k8s.io/v1",`+
		`"spec":{"user":%q,"resourceAttributes":{"verb":"get","resource":"pods","name":"pod-%d"}}}`, user, object), 30 * time.Second}
}

func createBy(user, path string, object int) query {
	return query{admission, path, fmt.Sprintf(`{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1",`+
		`"request":{"uid":"uid-%d","userInfo":{"username":%q}}}`, object, user), 10 * time.Second}
}

// decision is what kube-apiserver makes of a review.
type decision string

const (
	granted   decision = "granted"
	rejected  decision = "rejected"
	undecided decision = "undecided"
)

// apiserver calls a webhook as kube-apiserver does.
type apiserver struct {
	post func(*http.Request) (status int, body []byte, err error)
	// tokenTTL is --authentication-token-webhook-cache-ttl.
	tokenTTL time.Duration

	mu      sync.Mutex
	lookups map[string]*lookup
}

// lookup is a token review under way, or cached.
type lookup struct {
	done     chan struct{}
	decision decision
	// until is zero while it is under way.
	until time.Time
}

// decide merges and caches token reviews. The loads never repeat an access review
// that was answered, so they need no cache for those.
func (a *apiserver) decide(q query) decision {
	if q.kind != login {
		return a.call(q)
	}
	a.mu.Lock()
	l := a.lookups[q.body]
	if l != nil && (l.until.IsZero() || time.Now().Before(l.until)) {
		a.mu.Unlock()
		<-l.done
		return l.decision
	}
	l = &lookup{done: make(chan struct{})}
	a.lookups[q.body] = l
	a.mu.Unlock()

	l.decision = a.call(q)
	// A second cache, before the webhook's, keeps every allow for ten seconds.
	life := map[decision]time.Duration{granted: max(a.tokenTTL, 10*time.Second), rejected: a.tokenTTL}[l.decision]
	a.mu.Lock()
	defer a.mu.Unlock()
	l.until = time.Now().Add(life)
	close(l.done)
	return l.decision
}

// call makes up to five attempts at a token or access review, and one at an
// admission review. It repeats a reset, a 429, 500, 502 or 504, and never a 503.
func (a *apiserver) call(q query) decision {
	ctx, cancel := context.WithTimeout(context.Background(), q.timeout)
	defer cancel()
	backoff := 500 * time.Millisecond
	for attempt := 1; ; attempt++ {
		status, body, err := a.post(post(ctx, fmt.Sprintf("%s?timeout=%s", q.path, q.timeout), q.body))
		var reply wireReply
		if err == nil && status == http.StatusOK && json.Unmarshal(body, &reply) == nil {
			return map[bool]decision{true: granted, false: rejected}[reply.allows()]
		}
		again := errors.Is(err, syscall.ECONNRESET) || slices.Contains([]int{429, 500, 502, 504}, status)
		if !again || attempt == 5 || q.kind == admission || ctx.Err() != nil {
			return undecided
		}
		time.Sleep(backoff)
		backoff += backoff / 2
	}
}

// answering is a webhook that takes a while to grant, or reject, any kind of review.
func answering(d decision, after time.Duration) behaviour {
	return func(q question) reaction {
		var review struct {
			Kind    reviewKind
			Request struct{ UID string }
		}
		if q.token == "" {
			_ = json.Unmarshal([]byte(q.body), &review)
		}
		switch cmp.Or(review.Kind, login) {
		case admission:
			return reaction{after: after, body: fmt.Sprintf(`{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1",`+
				`"response":{"uid":%q,"allowed":%t}}`, review.Request.UID, d == granted)}
		case access:
			return reaction{after: after, body: fmt.Sprintf(`{"status":{"allowed":%t,"denied":%t}}`, d == granted, d != granted)}
		default:
			return map[bool]behaviour{true: allows(after), false: denies(after)}[d == granted](q)
		}
	}
}
