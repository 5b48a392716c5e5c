package proxy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

// question is a call as the webhook sees it.
type question struct {
	*http.Request
	token string
	body  string
	// replica is the address that the call came to.
	replica string
}

// reaction is what the webhook does with a call.
type reaction struct {
	after  time.Duration
	status int
	body   string
	// hangUp closes the connection in place of a reply, and reset resets it.
	hangUp, reset bool
	// then runs just before the reply is sent.
	then func()
}

type behaviour func(question) reaction

const (
	quick = 20 * time.Millisecond
	// slow is past the default deadline.
	slow = 5 * time.Second
)

// allows names the user after the token, in capitals.
func allows(after time.Duration) behaviour {
	return func(q question) reaction {
		return reaction{after: after, body: fmt.Sprintf(`{"status":{"authenticated":true,"user":{"username":%q}}}`, strings.ToUpper(q.token))}
	}
}

func denies(after time.Duration) behaviour {
	return replies(after, 200, `{"status":{"authenticated":false}}`)
}

func replies(after time.Duration, status int, body string) behaviour {
	return func(question) reaction { return reaction{after: after, status: status, body: body} }
}

func broken() behaviour { return replies(quick, 500, "oops") }

// except treats the tokens with a prefix differently.
func (b behaviour) except(prefix string, other behaviour) behaviour {
	return func(q question) reaction {
		if strings.HasPrefix(q.token, prefix) {
			return other(q)
		}
		return b(q)
	}
}

// fakeWebhook is an HTTP server over net.Pipe, at every address that is dialled.
// Like a synchronous worker, it does not stop when its client hangs up.
type fakeWebhook struct {
	server http.Server
	conns  chan net.Conn
	closed chan struct{}

	mu        sync.Mutex
	behaviour behaviour
	down      bool
	calls     map[string]int
	all       usage
	network
}

// usage counts calls, those in the listen backlog included.
type usage struct{ calls, busy, peak int }

func (u *usage) begin() {
	u.calls++
	u.busy++
	u.peak = max(u.peak, u.busy)
}

func startFakeWebhook() *fakeWebhook {
	w := &fakeWebhook{conns: make(chan net.Conn), closed: make(chan struct{}), behaviour: allows(quick), calls: map[string]int{}}
	w.server.Handler, w.server.ConnContext = w, withLink
	go func() { _ = w.server.Serve(pipeListener{w}) }()
	return w
}

func (w *fakeWebhook) close() { _ = w.server.Close() }

func (w *fakeWebhook) set(b behaviour) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.behaviour = b
}

// setDown has new connections refused.
func (w *fakeWebhook) setDown(down bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.down = down
}

// callsFor counts the calls for a token; other kinds of review count under "".
func (w *fakeWebhook) callsFor(token string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.calls[token]
}

func (w *fakeWebhook) used() usage {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.all
}

func (w *fakeWebhook) mostAtOnce() int { return w.used().peak }

func (w *fakeWebhook) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	var review struct{ Spec struct{ Token string } }
	body, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(body, &review)
	over := linkOf(r)

	w.mu.Lock()
	at := w.replica(over.address)
	w.calls[review.Spec.Token]++
	w.all.begin()
	at.begin()
	w.mu.Unlock()

	react, ok := w.work(question{r, review.Spec.Token, string(body), over.address})
	if !ok {
		return
	}
	w.mu.Lock()
	w.all.busy--
	at.busy--
	w.mu.Unlock()
	if react.then != nil {
		react.then()
	}
	if react.hangUp || react.reset {
		over.reset.Store(react.reset)
		panic(http.ErrAbortHandler)
	}
	out.Header().Set("Content-Type", "application/json")
	out.WriteHeader(cmp.Or(react.status, http.StatusOK))
	_, _ = io.WriteString(out, react.body)
}

// work takes as long as the reaction does. It returns false if the webhook is closed first.
func (w *fakeWebhook) work(q question) (reaction, bool) {
	w.mu.Lock()
	behave := w.behaviour
	w.mu.Unlock()
	react := behave(q)
	select {
	case <-time.After(react.after):
		return react, true
	case <-w.closed:
		return reaction{}, false
	}
}

func hangs() behaviour { return allows(time.Hour) }

func errs(status int) behaviour { return replies(quick, status, "oops") }

func permits(after time.Duration) behaviour {
	return replies(after, 200, `{"status":{"allowed":true}}`)
}

func about(text string) func(question) bool {
	return func(q question) bool { return strings.Contains(q.URL.Path, text) || strings.Contains(q.body, text) }
}

func (b behaviour) unless(when func(question) bool, other behaviour) behaviour {
	return func(q question) reaction {
		if when(q) {
			return other(q)
		}
		return b(q)
	}
}
