package faults

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/breakwater/breakwater/test/internal/harness"
)

// streams is how many requests share an HTTP/2 connection; the proxy allows 1,024.
const streams = 1000

// connection is one socket. Unlike a pool, it fails if the proxy has closed it.
type connection interface {
	http.RoundTripper
	io.Closer
}

// plainConnection speaks HTTP/1.1. net/http's client will not do: on a busy
// machine it drops a connection whose writer reports back 50 ms late.
type plainConnection struct {
	net.Conn
	replies *bufio.Reader
}

func (c plainConnection) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := c.SetDeadline(time.Now().Add(patient + slack)); err != nil {
		return nil, err
	}
	// A refusal may come while the body is still going out. If the write fails,
	// the read has either that refusal or an error of its own.
	go func() { _ = request.Write(c.Conn) }()
	return http.ReadResponse(c.replies, request)
}

// dial makes a connection that ends in a reset, so that thousands of them leave
// no ports in TIME_WAIT.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return conn, conn.(*net.TCPConn).SetLinger(0)
}

func (r *rig) open() (connection, error) {
	if r.protocol == http1 {
		conn, err := dial(r.t.Context(), "tcp", r.Address)
		if err != nil {
			return nil, err
		}
		return plainConnection{conn, bufio.NewReaderSize(conn, 512)}, nil
	}
	// Of the key exchanges, this one makes thousands of handshakes cheapest.
	config := r.tls.Clone()
	config.CurvePreferences = []tls.CurveID{tls.CurveP256}
	transport := &http.Transport{DialContext: dial, TLSClientConfig: config, ForceAttemptHTTP2: true}
	conn, err := transport.NewClientConn(r.t.Context(), "https", r.Address)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// connect opens n connections, each of which has been answered once. The proxy
// holds them as idle, so the time it takes to open the rest runs against no limit.
func (r *rig) connect(n int) []connection {
	r.t.Helper()
	conns := make([]connection, n)
	r.t.Cleanup(func() { hangUp(conns) })
	check(r.t, forEach(n, func(i int) (err error) {
		if conns[i], err = r.open(); err != nil {
			return err
		}
		return r.touch(conns[i])
	}))
	return conns
}

// connectFor opens enough connections to hold this many requests at once.
func (r *rig) connectFor(requests int) []connection {
	r.t.Helper()
	if r.protocol == http2 {
		return r.connect((requests + streams - 1) / streams)
	}
	return r.connect(requests)
}

// touch makes a request that the proxy answers by itself.
func (r *rig) touch(conn connection) error {
	res, err := r.post(conn, http.NoBody)
	if err == nil && (res.Outcome != "bad_request" || res.Proto != string(r.protocol)) {
		return errors.New("an empty body got " + res.Proto + " " + res.String())
	}
	return err
}

func (r *rig) post(conn connection, body io.Reader) (harness.Response, error) {
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodPost, r.URL, body)
	if err != nil {
		return harness.Response{}, err
	}
	return harness.Do(&http.Client{Transport: conn, Timeout: patient + slack}, request)
}

func hangUp(conns []connection) {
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
