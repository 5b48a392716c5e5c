package server

import (
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// endless is a listener whose connections always have more to read.
type endless struct {
	net.Listener
	net.Conn
}

func (endless) Accept() (net.Conn, error)  { return endless{}, nil }
func (endless) Read(p []byte) (int, error) { return len(p), nil }
func (endless) Close() error               { return nil }

func newPort() *boundedListener {
	return bound(new(http.Server), endless{}, connectionLimit{most: 2000})
}

func (l *boundedListener) accept() *meteredConn {
	conn, _ := l.Accept()
	return meterOf(conn)
}

func (c *meteredConn) isClosed() bool { return !c.port.conns[c] }

func TestTheConnectionLongestWithoutProgressIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		port := newPort()
		small, busy := port.accept(), port.accept()
		small.charge(ordinaryBytes)
		busy.charge(maxOwed)
		var crowd []*meteredConn
		closed := 0
		for i := range 1000 {
			time.Sleep(time.Millisecond)
			crowd = append(crowd, port.accept())
			crowd[i].charge(maxHeaderBytes)
			crowd[len(crowd)+2-port.open()].charge(1) // a drip is no progress
			busy.settle(1, 0)
			closed = len(crowd) + 2 - port.open()
			if port.debts > maxUnfinished || slices.ContainsFunc(crowd[closed:], (*meteredConn).isClosed) {
				t.Fatalf("%d bytes are owed, or the %d that were closed are not the oldest", port.debts, closed)
			}
		}
		if closed < 800 || small.isClosed() || busy.isClosed() {
			t.Errorf("%d were closed, or not of the crowd alone", closed)
		}
		for _, c := range append(crowd, busy, small) {
			c.Close()
			c.charge(maxOwed)
		}
		if port.debts != 0 || port.open() != 0 {
			t.Errorf("with all closed, %d connections owe %d bytes", port.open(), port.debts)
		}
	})
}

func TestOnlyARealRequestPaysForItsBytes(t *testing.T) {
	const body = 1 << 20
	for name, c := range map[string]struct {
		header http.Header
		extra  int64
		owes   bool
	}{
		"a large credential":        {http.Header{"Authorization": {strings.Repeat("x", 20<<10)}}, 0, false},
		"thousands of fields":       {http.Header{"A": make([]string, 5000)}, 0, true},
		"more headers after a body": {http.Header{}, maxOwed, true},
	} {
		conn := newPort().accept()
		r := httptest.NewRequest(http.MethodPost, "/", nil)
		r.Header, r.ContentLength = c.header, body
		var wire strings.Builder
		_ = r.Header.Write(&wire)
		conn.charge(int64(wire.Len()))
		conn.arrived(r)
		conn.charge(body + c.extra)
		if owes := conn.port.debts > 0; owes != c.owes {
			t.Errorf("%s: it owes %d bytes", name, conn.port.debts)
		}
	}
}

func TestOnlyAConnectionThatComesBackForMoreCanBeClosed(t *testing.T) {
	for reads, wantClosed := range map[int]bool{1: false, 2: true} {
		port, buffer := newPort(), make([]byte, 4<<10)
		var crowd []*meteredConn
		for range 1000 {
			c := port.accept()
			for range reads {
				_, _ = c.Read(buffer)
			}
			crowd = append(crowd, c)
		}
		if closed := slices.ContainsFunc(crowd, (*meteredConn).isClosed); closed != wantClosed {
			t.Errorf("after %d reads each, some were closed: %t", reads, closed)
		}
	}
}
