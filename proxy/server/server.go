// Package server is the life of the process: listeners, admin routes, reload and
// drain. It needs nothing to start but its own files: not the Kubernetes API, not
// DNS and not the webhook.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/status/health"
)

const (
	// readTimeout covers a request's headers and body, and a TLS handshake. kube-apiserver
	// gives a handshake as long, and in a burst we must not be the first to give up.
	readTimeout    = 10 * time.Second
	maxHeaderBytes = 32 << 10
	maxStreams     = 1024
	// maxFrame is HTTP/2's least. A connection keeps a buffer of the largest frame that was announced.
	maxFrame = 16 << 10
)

// Options are what a server takes from its process.
type Options struct {
	// Load returns the config, at the start and for each reload.
	Load    func() (*config.Config, error)
	Version string
	Log     io.Writer
	// The first signal on Stop begins the drain, and the second cuts it short.
	Stop, Reload <-chan os.Signal
	// WaitForCertificate has the start wait, alive but not ready, while a
	// certificate or key that the config names is missing, empty or for another name.
	WaitForCertificate bool
	// WaitForWebhook has the process serve, but not be ready, until it has reached each webhook once.
	WaitForWebhook bool
}

// ErrInterrupted means that a second signal cut the drain short.
var ErrInterrupted = errors.New("stopped at once by a second signal")

type server struct {
	Options
	log     *zap.Logger
	logging atomic.Pointer[config.Log]
	started time.Time
	proxy   *proxy.Proxy
	// setup is the last good one.
	setup atomic.Pointer[setup]

	reach           reach
	reloads         reloads
	watchdog        watchdog
	handshakeErrors atomic.Uint64
	handshakes      handshakeLog
	drain           drain
	socket          adminSocket
	callers         health.Callers
}

// Run serves until it is told to stop and has drained. Errors before it listens
// are returned, not logged.
func Run(opts Options) error {
	s := &server{Options: opts, started: time.Now()}
	s.reach.wanted = opts.WaitForWebhook
	if opts.WaitForCertificate {
		if stopped, err := s.awaitCertificate(); stopped || err != nil {
			return err
		}
	}
	first, _, err := s.load()
	if err != nil {
		return err
	}
	s.publish(first, nil)
	var flush func()
	s.log, flush = newLogger(&s.logging, opts.Log)
	defer flush()
	s.warn(first)

	// Ports first: a second copy must fail here, before it touches the state file.
	ports, err := listen(first.Config, s.log)
	if err != nil {
		return err
	}
	s.proxy = proxy.New(first.plan, first.State.Dir, s.log)
	return s.serve(ports)
}

func (s *server) serve(ports listeners) error {
	reviews, admin, control := s.reviewServer(), s.adminServer(false), s.adminServer(true)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var running sync.WaitGroup
	broken := make(chan error, 3)
	start := func(srv *http.Server, port net.Listener) {
		running.Go(func() {
			if err := srv.Serve(port); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
				broken <- err
			}
		})
	}
	reviewLimit, adminLimit := connectionLimits()
	bounded := bound(reviews, ports.reviews, reviewLimit)
	ports.reviews = bounded
	if s.setup.Load().tls != nil {
		ports.reviews = tls.NewListener(ports.reviews, &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: s.greet})
	}
	start(reviews, ports.reviews)
	start(admin, bound(admin, ports.admin, adminLimit))
	if ports.control != nil {
		start(control, ports.control)
	}
	s.socket = adminSocket{ports.control, func(port net.Listener) { start(control, port) }}
	running.Go(func() { s.watch(ctx) })
	running.Go(func() { s.reachWebhooks(ctx) })
	running.Go(func() { s.watchdog.run(ctx, watchdogTick, s.proxy.Sentinel, s.log) })

	s.log.Info("serving", zap.Stringer("listen", ports.reviews.Addr()), zap.Stringer("admin", ports.admin.Addr()), zap.String("version", s.Version))
	notify(daemon.SdNotifyReady)

	var err error
	select {
	case err = <-broken:
		_ = reviews.Close()
	case <-s.Stop:
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err == nil {
			s.drainReviews(reviews, bounded)
		}
		// No purge or reload may come after the last save.
		cancel()
		_, _ = admin.Close(), control.Close()
		running.Wait()
		s.proxy.Close()
		s.log.Info("stopped")
	}()
	select {
	case <-stopped:
		return err
	case <-s.Stop:
		return ErrInterrupted
	}
}

func (s *server) reviewServer() *http.Server {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			now := s.setup.Load()
			if !now.admits(r.TLS) {
				// As if its handshake had failed, which the next one will.
				_ = connOf(r).Close()
				return
			}
			s.callers.Saw(r.RemoteAddr, r.TLS)
			if s.drain.closing.Load() || now.outdates(r) {
				w.Header().Set("Connection", "close") // GOAWAY on HTTP/2
			}
			s.proxy.ServeHTTP(w, r)
		}),
		Protocols: protocols,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, MaxReadFrameSize: maxFrame, WriteByteTimeout: readTimeout,
			// Every stream can fill its window, so a body that is not being read holds up no other.
			MaxReceiveBufferPerStream: memory.Window, MaxReceiveBufferPerConnection: maxStreams * memory.Window,
		},
		ReadTimeout:    readTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       s.connectionLog(),
	}
}

func (s *server) warn(next *setup) {
	for _, warning := range next.warnings(memory.OfProcess()) {
		s.log.Warn(warning)
	}
}

// notify tells systemd, if that is what started us.
func notify(state string) { _, _ = daemon.SdNotify(false, state) }
