package proxy

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"
)

// question is a call as the webhook sees it.
type question struct {
	*http.Request
	token string
	body  string
}

// reaction is what the webhook does with a call.
type reaction struct {
	after  time.Duration
	status int
	body   string
	// hangUp closes the connection in place of a reply.
	hangUp bool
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

// fakeWebhook is an HTTP server over net.Pipe. Like a synchronous worker, it
// does not stop when its client hangs up.
type fakeWebhook struct {
	server http.Server
	conns  chan net.Conn
	closed chan struct{}

	mu         sync.Mutex
	behaviour  behaviour
	down       bool
	calls      map[string]int
	busy, peak int
}

func startFakeWebhook() *fakeWebhook {
	w := &fakeWebhook{conns: make(chan net.Conn), closed: make(chan struct{}), behaviour: allows(quick), calls: map[string]int{}}
	w.server.Handler = w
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

func (w *fakeWebhook) mostAtOnce() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.peak
}

func (w *fakeWebhook) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	w.mu.Lock()
	down := w.down
	w.mu.Unlock()
	if !down {
		client, server := net.Pipe()
		select {
		case w.conns <- server:
			return client, nil
		case <-w.closed:
		case <-ctx.Done():
		}
	}
	return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
}

func (w *fakeWebhook) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	var review struct{ Spec struct{ Token string } }
	body, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(body, &review)

	w.mu.Lock()
	behave := w.behaviour
	w.calls[review.Spec.Token]++
	w.busy++
	w.peak = max(w.peak, w.busy)
	w.mu.Unlock()

	react := behave(question{r, review.Spec.Token, string(body)})
	select {
	case <-time.After(react.after):
	case <-w.closed:
		return
	}
	w.mu.Lock()
	w.busy--
	w.mu.Unlock()
	if react.then != nil {
		react.then()
	}
	if react.hangUp {
		panic(http.ErrAbortHandler)
	}
	out.Header().Set("Content-Type", "application/json")
	out.WriteHeader(cmp.Or(react.status, http.StatusOK))
	_, _ = io.WriteString(out, react.body)
}

type pipeListener struct{ hook *fakeWebhook }

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.hook.conns:
		return conn, nil
	case <-l.hook.closed:
		return nil, net.ErrClosed
	}
}

func (l pipeListener) Close() error {
	close(l.hook.closed)
	return nil
}

func (pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }
