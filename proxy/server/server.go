// Package server is the life of the process: listeners, admin routes, reload and
// drain. It needs nothing to start but its own files: not the Kubernetes API, not
// DNS and not the webhook.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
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
	// closeGrace is how long open connections get to be told to close in a reply.
	// Closing an idle one outright races with the request that is about to use it.
	closeGrace = 500 * time.Millisecond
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

var (
	errDraining    = errors.New("the process is shutting down")
	errInterrupted = errors.New("stopped at once by a second signal")
)

type server struct {
	Options
	started    time.Time
	log        *zap.Logger
	logging    atomic.Pointer[config.Log]
	complaints *complaints
	proxy      *proxy.Proxy
	callers    health.Callers
	// setup is the last good one.
	setup   atomic.Pointer[setup]
	reloads reloads

	ports listeners
	// control serves admin.socket.
	control *http.Server
	running sync.WaitGroup
	// broken has the first error that ended a listener.
	broken chan error

	watchdog, shutdown *check
	// closing has each reply close its connection.
	closing atomic.Bool
}

// newServer also returns the function that flushes its log.
func newServer(opts Options) (s *server, flush func()) {
	s = &server{
		Options: opts, started: time.Now(), broken: make(chan error, 1),
		watchdog: newCheck("watchdog", nil), shutdown: newCheck("shutdown", nil),
	}
	s.log, flush = newLogger(&s.logging, opts.Log)
	s.complaints = newComplaints(s.log)
	return s, flush
}

// Run serves until it is told to stop and has drained. Errors before it listens
// are returned, not logged.
func Run(opts Options) error {
	s, flush := newServer(opts)
	defer flush()
	if opts.WaitForCertificate {
		stopped, err := s.awaitCertificate()
		if stopped || err != nil {
			return err
		}
	}
	first, err := s.load()
	if err != nil {
		return err
	}
	s.publish(first)

	// Ports first: a second copy must fail here, before it touches the state file.
	s.ports, err = listen(first.Config, s.log)
	if err != nil {
		return err
	}
	s.proxy = proxy.New(first.plan, first.State.Dir, s.log)
	return s.serve()
}

func (s *server) serve() error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var ready []*check
	if s.WaitForWebhook {
		ready = append(ready, newCheck("webhook", errUnreached))
		s.running.Go(func() { s.awaitWebhooks(ctx, ready[0]) })
	}
	reviews, admin := s.reviewServer(), s.adminServer(false, ready)
	reviewLimit, adminLimit := connectionLimits()
	port := bound(reviews, s.ports.reviews, reviewLimit)
	if s.setup.Load().tls == nil {
		s.start(reviews, port)
	} else {
		s.start(reviews, tls.NewListener(port, &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: s.greet}))
	}
	s.start(admin, bound(admin, s.ports.admin, adminLimit))
	s.control = s.adminServer(true, ready)
	s.start(s.control, s.ports.control)
	s.running.Go(func() { s.watch(ctx) })
	s.running.Go(func() { s.runWatchdog(ctx, watchdogTick, s.proxy.Sentinel) })

	s.log.Info("serving", zap.Stringer("listen", port.Addr()), zap.Stringer("admin", s.ports.admin.Addr()), zap.String("version", s.Version))
	notify(daemon.SdNotifyReady)

	var err error
	select {
	case err = <-s.broken:
		_ = reviews.Close()
	case <-s.Stop:
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err == nil {
			s.drain(reviews, port)
		}
		// No purge or reload may come after the last save.
		cancel()
		_, _ = admin.Close(), s.control.Close()
		s.running.Wait()
		s.proxy.Close()
		s.log.Info("stopped")
	}()
	select {
	case <-stopped:
		return err
	case <-s.Stop:
		return errInterrupted
	}
}

func (s *server) reviewServer() *http.Server {
	srv := s.httpServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		now, conn := s.setup.Load(), connOf(r)
		if !now.admits(r.TLS) {
			// As if its handshake had failed, which the next one will.
			_ = conn.Close()
			return
		}
		s.callers.Saw(r.RemoteAddr, r.TLS)
		// HTTP/1.1 cannot close an idle connection safely, so its callers get the whole delay to move.
		leaving := r.ProtoMajor == 1 && s.shutdown.err() != nil
		if leaving || s.closing.Load() || now.outdates(conn.terms) {
			w.Header().Set("Connection", "close") // GOAWAY on HTTP/2
		}
		s.proxy.ServeHTTP(w, r)
	}))
	srv.HTTP2 = &http.HTTP2Config{
		MaxConcurrentStreams: maxStreams, MaxReadFrameSize: maxFrame, WriteByteTimeout: readTimeout,
		// Every stream can fill its window, so a body that is not being read holds up no other.
		MaxReceiveBufferPerStream: memory.Window, MaxReceiveBufferPerConnection: maxStreams * memory.Window,
	}
	return srv
}

func (s *server) drain(reviews *http.Server, port *boundedListener) {
	times := s.setup.Load().Shutdown
	s.shutdown.set(errDraining)
	notify(daemon.SdNotifyStopping)
	s.log.Info("draining", zap.Duration("delay", times.Delay), zap.Duration("timeout", times.Timeout))
	time.Sleep(times.Delay)

	ctx, cancel := context.WithTimeout(context.Background(), times.Timeout)
	defer cancel()
	s.closing.Store(true)
	_ = port.Close()
	// Sleep first: a connection just accepted may not have been counted yet.
	for began := time.Now(); time.Since(began) < closeGrace && ctx.Err() == nil; {
		time.Sleep(20 * time.Millisecond)
		if port.open() == 0 {
			break
		}
	}
	_ = reviews.Shutdown(ctx)
	if ctx.Err() != nil {
		s.log.Warn("shutdown.timeout passed; closing the connections that remain", zap.Int("connections", port.open()))
		_ = reviews.Close()
	}
}

// notify tells systemd, if that is what started us.
func notify(state string) { _, _ = daemon.SdNotify(false, state) }
