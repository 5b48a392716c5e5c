package model

import (
	"context"
	"encoding/base64"
	"fmt"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"
)

// weather is how a replica treats everyone.
type weather string

const (
	healthy weather = "healthy"
	slow    weather = "slow"
	erratic weather = "erratic"
	// sick is the incident: every answer is late, and only cat's is an allow.
	sick        weather = "sick"
	denying     weather = "denying everyone"
	failing     weather = "failing"
	hanging     weather = "hanging"
	unreachable weather = "unreachable"
)

// sickTakes is the longest that a sick webhook takes.
const sickTakes = 12 * time.Second

// refusal is how a healthy webhook turns a revoked subject away.
type refusal struct {
	verdict verdict
	status  int
	late    bool
	// withError adds an error to the verdict, so that kube-apiserver would not cache it.
	withError bool
}

type verdict string

const allowed, denied, noOpinion, failed verdict = "allowed", "denied", "no opinion", "failed"

type webhook struct {
	weather weather
	// spared means that the second replica is healthy, whatever the weather.
	spared bool
	// changed is when the weather last did.
	changed time.Time
	revoked map[question]refusal
	// demoted are the users who have been taken out of the admins' group.
	demoted map[string]bool
	conns   chan net.Conn
}

// call is one request to the webhook, and what it says in reply.
type call struct {
	question
	number int
	from   *process
	// under is the sender's config at the time.
	under         settings
	host, replica string
	refusal
	admin bool
	body  string
	// ended is when the reply went out, or the caller hung up: answered tells which.
	sent, ended time.Time
	answered    bool
}

func (c *call) took() time.Duration { return c.ended.Sub(c.sent) }

func (c *call) isCanary() bool { return c.kind == "" }

func (w *world) weatherAt(replica string) weather {
	if w.spared && replica == secondReplica {
		return healthy
	}
	return w.weather
}

// chance gives numbers that follow from the seed and the moment, whichever goroutine asks first.
func (w *world) chance(about ...any) *rand.Rand {
	h := fnv.New64a()
	_, _ = fmt.Fprint(h, time.Now().UnixNano(), about)
	return rand.New(rand.NewPCG(w.seed, h.Sum64()))
}

// decide settles a call's reply as it arrives, and returns how long that will take.
func (w *world) decide(c *call) time.Duration {
	r, now := w.chance(c.question, c.from.name, c.replica), w.weatherAt(c.replica)
	c.refusal, c.admin = refusal{verdict: allowed, status: http.StatusOK}, !w.demoted[c.user]
	if how, revoked := w.revoked[c.subject()]; revoked {
		c.refusal = how
	} else if c.token != nil && c.token.issuer != "" && !c.sent.Before(c.token.expiry) {
		c.verdict = denied
	}
	if now == erratic {
		now = []weather{healthy, healthy, healthy, slow, slow, failing, hanging}[r.IntN(7)]
	}
	switch {
	case now == hanging:
		return time.Hour
	case now == failing, now == unreachable:
		c.refusal = refusal{verdict: failed, status: []int{500, 500, 503, 429}[r.IntN(4)]}
	case now == denying, now == sick && c.user != "cat":
		c.refusal = refusal{verdict: denied, status: http.StatusOK}
	}
	switch {
	case now == sick:
		return between(r, sickTakes/2, sickTakes)
	case now == slow:
		return between(r, 100*time.Millisecond, 8*time.Second)
	case c.late:
		return between(r, 3500*time.Millisecond, 4*time.Second)
	}
	return between(r, 10*time.Millisecond, 40*time.Millisecond)
}

// write gives each reply its call's number, and echoes the token as real webhooks do.
func (c *call) write() string {
	isAllow, trouble := c.verdict == allowed, ""
	if c.withError {
		trouble = "a policy did not load"
	}
	switch {
	case c.kind == access:
		return fmt.Sprintf(`{"status":{"allowed":%t,"denied":%t,"reason":"call %d","evaluationError":%q}}`, isAllow, c.verdict == denied, c.number, trouble)
	case c.kind == admission:
		return fmt.Sprintf(`{"kind":"AdmissionReview", "apiVersion":"admission.k8s.io/v1", "response":{"uid":%q, "allowed":%t, "warnings":["call %d"]}}`, c.about, isAllow, c.number)
	case c.isCanary():
		return fmt.Sprintf(`{"status":{"authenticated":%t,"user":{"username":"canary"}}}`, isAllow)
	}
	echo := c.bearer()[4:] + " " + base64.StdEncoding.EncodeToString([]byte(c.bearer()))
	status := `"authenticated":false`
	if isAllow {
		groups := map[bool]string{true: `"admins","staff"`, false: `"staff"`}[c.admin]
		status = fmt.Sprintf(`"authenticated":true,"audiences":[%q],"user":{"username":%q,"uid":"call %d","groups":[%s]}`, c.about, c.user, c.number, groups)
	} else if c.withError {
		status += fmt.Sprintf(`,"error":"no such token: %s (%s)"`, c.bearer(), echo)
	}
	return fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"token":%q},"status":{%s}}`, echo, c.bearer(), status)
}

func (w *world) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	line := r.Context().Value(http.LocalAddrContextKey).(line)
	query := r.URL.Query()
	query.Del("timeout")
	sent := spelling{r.URL.Path, query.Encode(), r.Header.Get("Authorization"), string(body)}

	w.mu.Lock()
	q, known := w.spelt[sent]
	w.expect(known || strings.Contains(sent.body, canaryToken), unchanged, "nobody asked %+v", sent)
	c := &call{question: q, number: len(w.calls), from: line.from, under: line.from.settings, host: r.Host, replica: line.to, sent: time.Now()}
	delay := time.NewTimer(w.decide(c))
	defer delay.Stop()
	c.body = c.write()
	w.called(c)
	w.mu.Unlock()

	select {
	case <-r.Context().Done():
		w.locked(func() { c.ended = time.Now() })
	case <-delay.C:
		w.locked(func() { w.answered(c) })
		out.Header().Set("Content-Type", "application/json")
		out.WriteHeader(c.status)
		_, _ = io.WriteString(out, c.body)
	}
}

func (w *world) startWebhook() (stop func()) {
	w.webhook = webhook{weather: healthy, revoked: map[question]refusal{}, demoted: map[string]bool{}, conns: make(chan net.Conn, 1024)}
	server := &http.Server{Handler: w}
	go func() { _ = server.Serve(listener(w.conns)) }()
	return func() { w.enter(func() { _ = server.Close() }) }
}

// line is the address of a connection in memory, by which the webhook knows who calls.
type line struct {
	from *process
	to   string
}

func (line) Network() string  { return "pipe" }
func (l line) String() string { return l.to }

type conn struct {
	net.Conn
	line
}

func (c conn) LocalAddr() net.Addr { return c.line }

func (w *world) dial(from *process) func(context.Context, string, string) (net.Conn, error) {
	return func(_ context.Context, network, address string) (net.Conn, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if from.gone || w.weatherAt(address) == unreachable {
			return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
		}
		near, far := net.Pipe()
		w.conns <- conn{far, line{from, address}}
		return near, nil
	}
}

type listener chan net.Conn

func (l listener) Accept() (net.Conn, error) {
	if c, open := <-l; open {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (l listener) Close() error {
	close(l)
	return nil
}

func (listener) Addr() net.Addr { return line{} }
