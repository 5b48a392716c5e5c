package faults

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

const (
	crowd = 5000
	// streams is how many requests share an HTTP/2 connection; the proxy allows 1,024.
	streams = 1000
	// noReply stands in a tally for a request that ended in a network error.
	noReply = "no reply"
)

// dial makes a connection that ends in a reset, so that thousands of them leave
// no ports in TIME_WAIT.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return conn, conn.(*net.TCPConn).SetLinger(0)
}

// connect opens n connections, each of which has been answered once. The proxy
// holds them as idle, so the time it takes to open the rest runs against no limit.
func (r *rig) connect(n int) []*http.ClientConn {
	r.t.Helper()
	transport := &http.Transport{DialContext: dial, TLSClientConfig: r.tls.Clone(), ForceAttemptHTTP2: true}
	scheme := map[protocol]string{http1: "http", http2: "https"}[r.protocol]
	conns := make([]*http.ClientConn, n)
	r.t.Cleanup(func() { hangUp(conns) })
	check(r.t, forEach(n, func(i int) (err error) {
		if conns[i], err = transport.NewClientConn(r.t.Context(), scheme, r.Address); err != nil {
			return err
		}
		return r.touch(conns[i])
	}))
	return conns
}

// connectFor opens enough connections to hold this many requests at once.
func (r *rig) connectFor(requests int) []*http.ClientConn {
	r.t.Helper()
	if r.protocol == http2 {
		return r.connect((requests + streams - 1) / streams)
	}
	return r.connect(requests)
}

// touch makes a request that the proxy answers by itself.
func (r *rig) touch(conn *http.ClientConn) error {
	res, err := r.post(conn, http.NoBody)
	if err == nil && (res.Outcome != "bad_request" || res.Proto != string(r.protocol)) {
		return errors.New("an empty body got " + res.Proto + " " + res.String())
	}
	return err
}

func (r *rig) post(conn *http.ClientConn, body io.Reader) (harness.Response, error) {
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodPost, r.URL, body)
	if err != nil {
		return harness.Response{}, err
	}
	return harness.Do(&http.Client{Transport: conn, Timeout: patient + slack}, request)
}

func hangUp(conns []*http.ClientConn) {
	for _, conn := range conns {
		if conn != nil {
			_ = conn.Close()
		}
	}
}

// forEach runs step for 0 to n-1, a few at a time.
func forEach(n int, step func(i int) error) error {
	errs := make([]error, 16)
	var workers sync.WaitGroup
	for w := range errs {
		workers.Go(func() {
			for i := w; i < n && errs[w] == nil; i += len(errs) {
				errs[w] = step(i)
			}
		})
	}
	workers.Wait()
	return errors.Join(errs...)
}

// flood sends n reviews at once, spread over conns. It returns a function that
// waits for the replies.
func (r *rig) flood(conns []*http.ClientConn, n int, review func(i int) []byte) func() tally {
	return r.floodFrom(conns, n, func(i int) io.Reader { return bytes.NewReader(review(i)) })
}

func (r *rig) floodFrom(conns []*http.ClientConn, n int, body func(i int) io.Reader) func() tally {
	replies := make([]harness.Response, n)
	var callers sync.WaitGroup
	for i := range n {
		callers.Go(func() {
			var err error
			if replies[i], err = r.post(conns[i%len(conns)], body(i)); err != nil {
				replies[i].Outcome, replies[i].Body = noReply, []byte(err.Error())
			}
		})
	}
	r.t.Cleanup(callers.Wait)
	return func() tally {
		callers.Wait()
		got := tally{}
		for _, res := range replies {
			got[res.Outcome] = append(got[res.Outcome], res)
		}
		return got
	}
}

func always(review []byte) func(int) []byte { return func(int) []byte { return review } }

// tally holds a flood's replies by outcome.
type tally map[string][]harness.Response

func (got tally) only(t *testing.T, outcomes ...string) {
	t.Helper()
	for outcome, replies := range got {
		if !slices.Contains(outcomes, outcome) {
			t.Errorf("%d replies like %v; want only %v", len(replies), replies[0], outcomes)
		}
	}
}

func (got tally) atLeast(t *testing.T, n int, outcome string) {
	t.Helper()
	if len(got[outcome]) < n {
		t.Errorf("%d replies were %s; want at least %d", len(got[outcome]), outcome, n)
	}
}

func (got tally) within(t *testing.T, limit time.Duration) {
	t.Helper()
	for _, replies := range got {
		if i := slices.IndexFunc(replies, func(res harness.Response) bool { return res.Took > limit+slack }); i >= 0 {
			t.Errorf("got %v; want an answer within %v", replies[i], limit)
		}
	}
}

// exceptKnownUser keeps the webhook healthy for the known user alone.
func exceptKnownUser(script fakehook.Script) fakehook.Script {
	return func(c fakehook.Call) fakehook.Reply {
		if c.Token == knownToken {
			return fakehook.Healthy(c)
		}
		return script(c)
	}
}

// gated is a webhook that answers nobody but the known user until open is called.
func gated(script fakehook.Script) (_ fakehook.Script, open func()) {
	gate := make(chan struct{})
	return exceptKnownUser(func(c fakehook.Call) fakehook.Reply { return script(c).Until(gate) }), func() { close(gate) }
}

func (r *rig) awaitHeld(requests int) {
	r.t.Helper()
	harness.Eventually(r.t, "the crowd is held", func() bool { return int(r.Metric("breakwater_held_requests")) >= requests })
}
