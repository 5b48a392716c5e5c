package server

import (
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func newBudget() *unfinished { return &unfinished{debtors: map[*meteredConn]struct{}{}} }

func TestTheConnectionLongestWithoutProgressIsClosed(t *testing.T) {
	u := newBudget()
	small, busy := &meteredConn{budget: u}, &meteredConn{budget: u}
	u.charge(small, ordinaryBytes)
	u.charge(busy, maxOwed)
	var crowd, closed []*meteredConn
	for range 1000 {
		c := &meteredConn{budget: u}
		crowd, closed = append(crowd, c), append(closed, u.charge(c, maxHeaderBytes)...)
		closed = append(closed, u.charge(crowd[len(closed)], 1)...) // a drip is no progress
		busy.settle(1, 0)
		if u.total > maxUnfinished {
			t.Fatalf("%d bytes are owed", u.total)
		}
	}
	if len(closed) < 800 || !slices.Equal(closed, crowd[:len(closed)]) {
		t.Errorf("%d were closed, or not the oldest of the crowd alone", len(closed))
	}
	for _, c := range append(crowd, busy, small) {
		u.drop(c)
	}
	if u.total != 0 || len(u.debtors) != 0 {
		t.Errorf("with all closed, %d connections owe %d bytes", len(u.debtors), u.total)
	}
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
		conn := &meteredConn{budget: newBudget()}
		r := httptest.NewRequest(http.MethodPost, "/", nil)
		r.Header, r.ContentLength = c.header, body
		var wire strings.Builder
		_ = r.Header.Write(&wire)
		conn.budget.charge(conn, int64(wire.Len()))
		conn.arrived(r)
		conn.budget.charge(conn, body+c.extra)
		if owes := conn.budget.total > 0; owes != c.owes {
			t.Errorf("%s: it owes %d bytes", name, conn.budget.total)
		}
	}
}

// endless always has more to read.
type endless struct{ net.Conn }

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func (endless) Close() error { return nil }

func TestOnlyAConnectionThatComesBackForMoreCanBeClosed(t *testing.T) {
	for reads, wantClosed := range map[int]bool{1: false, 2: true} {
		u, buffer := newBudget(), make([]byte, 4<<10)
		var crowd []*meteredConn
		for range 1000 {
			c := &meteredConn{Conn: endless{}, budget: u}
			for range reads {
				_, _ = c.Read(buffer)
			}
			crowd = append(crowd, c)
		}
		if closed := slices.ContainsFunc(crowd, func(c *meteredConn) bool { return c.closed }); closed != wantClosed {
			t.Errorf("after %d reads each, some were closed: %t", reads, closed)
		}
	}
}
