package server

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/breakwater/breakwater/proxy/memory"
)

const roomPoll = 5 * time.Millisecond

// connectionLimit is how many connections a listener keeps. One that has been quiet
// for less than grace may have a request on its way, and is not closed to make room.
type connectionLimit struct {
	most  int
	grace time.Duration
}

// connectionLimits divides the file descriptors. Each review may need another for its
// call, and an eighth is left for files and peers. A prober that is cut off asks again,
// whereas a review that is cut off may skip a policy, hence the two graces.
func connectionLimits() (reviews, admin connectionLimit) {
	var files syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) // it fails only on a bad argument
	eighth, affordable := int(min(files.Cur/8, 1<<20)), memory.OfProcess().Connections()
	return connectionLimit{min(3*eighth, affordable), 250 * time.Millisecond}, connectionLimit{min(eighth, affordable/8), 20 * time.Millisecond}
}

// boundedListener bounds what no handler can see: the number of connections, and the
// bytes of their unfinished requests. Past either bound, it closes the connection that has
// gone longest without progress. While all are busy, new ones wait to be accepted.
type boundedListener struct {
	net.Listener
	connectionLimit
	closed atomic.Bool

	mu    sync.Mutex
	conns map[*meteredConn]bool
	// debts is the sum of the connections'.
	debts int64
}

type connKey struct{}

// bound returns the listener that srv must serve, with any TLS on top of it.
func bound(srv *http.Server, port net.Listener, limit connectionLimit) *boundedListener {
	// An idle connection stays until its room is needed. net/http's own timer would keep
	// the buffers of a dead HTTP/2 connection in memory until it fired, outside every bound.
	srv.IdleTimeout = -1
	srv.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, meterOf(conn))
	}
	srv.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateIdle {
			meterOf(conn).settle(0, 0) // what was expected and has not come is not saved up
		}
		meterOf(conn).busy.Store(state == http.StateActive)
	}
	handler := srv.Handler
	srv.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := r.Body
		connOf(r).arrived(r)
		handler.ServeHTTP(w, r)
		r.Body = body // net/http looks at its type
	})
	return &boundedListener{Listener: port, connectionLimit: limit, conns: map[*meteredConn]bool{}}
}

func connOf(r *http.Request) *meteredConn { return r.Context().Value(connKey{}).(*meteredConn) }

func meterOf(conn net.Conn) *meteredConn {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return conn.(*meteredConn)
}

func (l *boundedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	for l.open() >= l.most && !l.closed.Load() {
		lately := time.Now().Add(-l.grace)
		if quiet := l.stalest(func(c *meteredConn) bool { return !c.busy.Load() && c.since.Before(lately) }); quiet != nil {
			_ = quiet.Close()
		} else {
			time.Sleep(roomPoll)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	metered := &meteredConn{Conn: conn, port: l, since: time.Now()}
	l.conns[metered] = true
	return metered, nil
}

func (l *boundedListener) Close() error {
	l.closed.Store(true)
	return l.Listener.Close()
}

func (l *boundedListener) open() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.conns)
}

// stalest returns nil if none is eligible. eligible runs under the lock.
func (l *boundedListener) stalest(eligible func(*meteredConn) bool) (stalest *meteredConn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.conns {
		if eligible(c) && (stalest == nil || c.since.Before(stalest.since)) {
			stalest = c
		}
	}
	return stalest
}
