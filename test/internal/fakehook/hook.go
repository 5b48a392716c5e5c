// Package fakehook is a scriptable webhook that measures what reaches it. Like
// a synchronous worker, it finishes every call even if the client has hung up.
package fakehook

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
)

// Script decides the reply to a call. It runs while the call holds a worker,
// and for many calls at once.
type Script func(Call) Reply

// Options shape the server. The zero value is plain HTTP on a free loopback
// port, with a worker for every call.
type Options struct {
	Address string
	// Workers is the size of the pool. Further calls wait in order, as they do
	// in a listen backlog.
	Workers int
	// Cert turns on TLS, with HTTP/2 unless HTTP1Only is set.
	Cert      *certs.Pair
	HTTP1Only bool
	// ClientCA makes a client certificate from this authority mandatory.
	ClientCA    *certs.CA
	IdleTimeout time.Duration
}

// Hook is a running webhook.
type Hook struct {
	// URL has no path; Address is its host and port.
	URL     string
	Address string

	server  *httptest.Server
	workers chan struct{}
	closed  chan struct{}
	close   sync.Once

	mu     sync.Mutex
	script Script
	counts
}

// Start runs a webhook until the test ends.
func Start(t testing.TB, options Options, script Script) *Hook {
	t.Helper()
	h, err := Listen(options, script)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(h.Close)
	return h
}

// listen waits for an address that has just been closed. A process that a parallel
// test is starting holds a copy of the old socket until it has executed its program.
func listen(address string) (net.Listener, error) {
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		listener, err := net.Listen("tcp", address)
		if !errors.Is(err, syscall.EADDRINUSE) || time.Since(began) > 5*time.Second {
			return listener, err
		}
	}
}

// Listen runs a webhook until Close.
func Listen(options Options, script Script) (*Hook, error) {
	listener, err := listen(cmp.Or(options.Address, "127.0.0.1:0"))
	if err != nil {
		return nil, err
	}
	h := &Hook{Address: listener.Addr().String(), script: script, closed: make(chan struct{})}
	h.byToken = map[string]int{}
	if options.Workers > 0 {
		h.workers = make(chan struct{}, options.Workers)
	}
	h.server = &httptest.Server{Listener: listener, Config: &http.Server{
		Handler:           http.HandlerFunc(h.serve),
		ConnState:         h.countConnection,
		IdleTimeout:       options.IdleTimeout,
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}}
	if options.Cert == nil {
		h.server.Start()
	} else {
		h.server.EnableHTTP2 = !options.HTTP1Only
		h.server.TLS = &tls.Config{Certificates: []tls.Certificate{options.Cert.TLS()}, MinVersion: tls.VersionTLS12}
		if options.ClientCA != nil {
			h.server.TLS.ClientAuth = tls.RequireAndVerifyClientCert
			h.server.TLS.ClientCAs = options.ClientCA.Pool()
		}
		h.server.StartTLS()
	}
	h.URL = h.server.URL
	return h, nil
}

// Set replaces the script for calls that have yet to get a worker.
func (h *Hook) Set(script Script) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.script = script
}

// CloseConnections hangs up on every client and goes on listening.
func (h *Hook) CloseConnections() { h.server.CloseClientConnections() }

// Close aborts the calls in progress and stops listening.
func (h *Hook) Close() {
	h.close.Do(func() {
		close(h.closed)
		_ = h.server.Config.Close() // Only the listener can fail to close, and then it is closed already.
		h.server.Close()
	})
}

func (h *Hook) serve(w http.ResponseWriter, r *http.Request) {
	call, err := readCall(r)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	h.work(call).write(w, r)
}

// work ends before the reply is written. Otherwise a client could read the
// reply and send its next call while this one was still counted.
func (h *Hook) work(call Call) Reply {
	h.enter(call)
	defer h.leave()
	if h.workers != nil {
		select {
		case h.workers <- struct{}{}:
			defer func() { <-h.workers }()
		case <-h.closed:
			panic(http.ErrAbortHandler)
		}
	}
	h.mu.Lock()
	script := h.script
	h.mu.Unlock()
	reply := script(call)
	if reply.Delay > 0 {
		await(time.After(reply.Delay), h.closed)
	}
	if reply.Gate != nil {
		await(reply.Gate, h.closed)
	}
	return reply
}

func await[T any](event <-chan T, closed <-chan struct{}) {
	select {
	case <-event:
	case <-closed:
		panic(http.ErrAbortHandler)
	}
}
