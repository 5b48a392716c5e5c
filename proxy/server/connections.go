package server

import (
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

// boundedListener makes room for each new connection by closing the one that has been
// quiet for longest. While all are busy, new ones wait to be accepted.
type boundedListener struct {
	net.Listener
	connectionLimit
	budget *unfinished
	closed atomic.Bool

	mu sync.Mutex
	// quietSince has every open connection, and the zero time for one that is busy.
	quietSince map[*meteredConn]time.Time
}

func (l *boundedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	for l.open() >= l.most && !l.closed.Load() {
		if quiet := l.quietest(); quiet != nil {
			_ = quiet.Close()
			l.track(quiet, http.StateClosed)
		} else {
			time.Sleep(roomPoll)
		}
	}
	return &meteredConn{Conn: conn, budget: l.budget}, nil
}

func (l *boundedListener) Close() error {
	l.closed.Store(true)
	return l.Listener.Close()
}

func (l *boundedListener) open() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.quietSince)
}

func (l *boundedListener) quietest() (quietest *meteredConn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	earliest := time.Now().Add(-l.grace)
	for conn, since := range l.quietSince {
		if !since.IsZero() && since.Before(earliest) {
			quietest, earliest = conn, since
		}
	}
	return quietest
}

// track relies on net/http to report StateNew before it accepts again, and StateClosed last.
func (l *boundedListener) track(conn *meteredConn, state http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch state {
	case http.StateNew, http.StateIdle:
		l.quietSince[conn] = time.Now()
	case http.StateActive:
		l.quietSince[conn] = time.Time{}
	case http.StateClosed, http.StateHijacked:
		delete(l.quietSince, conn)
	}
}
