package worlds

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// kube-apiserver's constants, from k8s.io/apiserver's webhook package and client-go.
const (
	webhookAttempts = 5
	// firstBackoff is 500 ms with its mean jitter. Each later one is half as long again.
	firstBackoff = 550 * time.Millisecond
	// clientAttempts is for a reply with Retry-After, within each of the above.
	clientAttempts = 11
	// allowedTokenTTL is the cache that stands before every authenticator.
	allowedTokenTTL = 10 * time.Second
	deniedAccessTTL = 30 * time.Second
)

// apiserver calls a webhook as kube-apiserver does, on fake time.
type apiserver struct {
	world World
	post  func(context.Context, Review) response

	mu      sync.Mutex
	lookups map[reviewID]*lookup
}

// response has a status of zero if no reply came.
type response struct {
	status     int
	retryAfter time.Duration
	decision   Decision
	reset      bool
}

// lookup is a review that is under way, or cached.
type lookup struct {
	done     chan struct{}
	decision Decision
	// until is zero while it is under way.
	until time.Time
}

// ask merges and caches reviews. A token's goes on when its user has left.
func (a *apiserver) ask(ctx context.Context, r Review) Decision {
	if a.world.Kind == Token {
		ctx = context.Background()
	}
	a.mu.Lock()
	l := a.lookups[r.id]
	if l != nil && (l.until.IsZero() || time.Now().Before(l.until)) {
		a.mu.Unlock()
		<-l.done
		return l.decision
	}
	l = &lookup{done: make(chan struct{})}
	a.lookups[r.id] = l
	a.mu.Unlock()

	decision := a.call(ctx, r)
	a.mu.Lock()
	defer a.mu.Unlock()
	l.decision, l.until = decision, time.Now().Add(a.cacheFor(decision))
	close(l.done)
	return decision
}

func (a *apiserver) cacheFor(d Decision) time.Duration {
	switch kind := a.world.Kind; {
	case kind == Token && d == Granted:
		return max(a.world.TokenTTL, allowedTokenTTL)
	case kind == Token && d == Rejected:
		return a.world.TokenTTL
	case kind == Access && d == Rejected:
		return deniedAccessTTL
	default:
		return 0
	}
}

// call repeats a token or access review after a reset, a 429 or any 5xx but 503.
func (a *apiserver) call(ctx context.Context, r Review) Decision {
	ctx, cancel := context.WithTimeout(ctx, a.world.CallTimeout())
	defer cancel()
	for attempt, backoff := 1, firstBackoff; ctx.Err() == nil; attempt, backoff = attempt+1, backoff*3/2 {
		got := a.send(ctx, r)
		again := got.reset || got.retryAfter > 0 || got.troubled() && got.status != http.StatusServiceUnavailable
		if !again || attempt == webhookAttempts || a.world.Kind == Admission {
			return got.decision
		}
		sleep(ctx, backoff)
	}
	return Undecided
}

// send obeys Retry-After, for every kind of review.
func (a *apiserver) send(ctx context.Context, r Review) response {
	for attempt := 1; ctx.Err() == nil; attempt++ {
		got := a.post(ctx, r)
		if got.retryAfter == 0 || !got.troubled() || attempt == clientAttempts {
			return got
		}
		sleep(ctx, got.retryAfter)
	}
	return response{}
}

func (r response) troubled() bool {
	return r.status == http.StatusTooManyRequests || r.status >= http.StatusInternalServerError
}

func (w World) request(ctx context.Context, base string, r Review) *http.Request {
	var body string
	switch w.Kind {
	case Token:
		body = `{"kind":"TokenReview","apiVersion":"authentication.k8s.io/v1","spec":{"token":"` + r.Token + `"}}`
	case Access:
		body = `{"kind":"SubjectAccessReview","apiVersion":"authorization.k8s.io/v1","spec":{"user":"` + r.User + `","resourceAttributes":{"name":"` + r.Name + `"}}}`
	case Admission:
		body = `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":"` + r.Name + `","userInfo":{"username":"` + r.User + `"}}}`
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, base+r.Path+"?timeout="+w.CallTimeout().String(), bytes.NewReader([]byte(body)))
	if err != nil {
		panic(err) // Every part of the URL is ours.
	}
	return req
}

func failedResponse(err error) response { return response{reset: errors.Is(err, syscall.ECONNRESET)} }

func readResponse(status int, header http.Header, body []byte) response {
	after, _ := strconv.Atoi(header.Get("Retry-After"))
	got := response{status: status, retryAfter: time.Duration(after) * time.Second}
	has := func(text string) bool { return bytes.Contains(body, []byte(text)) }
	switch {
	case status != http.StatusOK:
	case has(`"authenticated":true`), has(`"allowed":true`):
		got.decision = Granted
	case !has(`"error":"`):
		got.decision = Rejected
	}
	return got
}
