package server

import (
	"net"
	"sync"
	"sync/atomic"
)

const (
	// maxUnfinished is in bytes off the wire. net/http turns a run of tiny
	// headers into about twenty times its size.
	maxUnfinished = 2 << 20
	// ordinaryBytes covers framing and pings. A connection that owes no more is never closed.
	ordinaryBytes = 1 << 10
	// maxOwed is more than net/http keeps of one request's headers.
	maxOwed = 2 * maxHeaderBytes
	// maxOwedHTTP2 applies once an HTTP/2 connection has carried a request. From
	// then on an honest one can owe for bodies that were refused unread, and
	// HTTP/2's headers take far less memory than HTTP/1.1's.
	maxOwedHTTP2 = maxOwed / 16
	// handshakeFlight covers a ClientHello, or a client's certificate chain.
	handshakeFlight = 4 << 10
	// ordinaryFields is far more header fields than a real caller sends.
	ordinaryFields = 100
)

// unfinished bounds the memory of requests that have begun to arrive, which no
// handler can see and so no other limit covers.
//
// A connection owes every byte that is read from it until that byte turns out to
// be part of a request. When a listener's connections owe more than
// maxUnfinished in all, the one that has gone longest without progress is closed.
// A read is charged only when the connection comes back for more, so a whole request
// owes nothing however long it waits for the CPU.
// Bytes are counted beneath TLS, so one rule covers handshakes, HTTP/1.1 and HTTP/2.
type unfinished struct {
	mu sync.Mutex
	// debtors owe more than ordinaryBytes each, and total in all.
	debtors map[*meteredConn]struct{}
	total   int64
	// clock orders the debtors.
	clock uint64
}

type meteredConn struct {
	net.Conn
	budget      *unfinished
	multiplexed atomic.Bool
	// lastRead is the bytes that have been neither charged nor settled.
	lastRead atomic.Int64

	// These are guarded by budget.mu. owed is negative while bytes are expected.
	owed, counted int64
	since         uint64
	closed        bool
}

// settle records progress: bytes already read that are now accounted for, and
// bytes that are expected next.
func (c *meteredConn) settle(read, expected int64) {
	u := c.budget
	u.mu.Lock()
	defer u.mu.Unlock()
	c.owed = max(min(c.owed+c.lastRead.Swap(0), maxOwed)-read, 0) - expected
	u.clock++
	c.since = u.clock
	u.recount(c)
}

// charge returns the connections that the caller must close.
func (u *unfinished) charge(c *meteredConn, n int64) (toClose []*meteredConn) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if c.counted == 0 {
		u.clock++
		c.since = u.clock
	}
	c.owed = min(c.owed+n, maxOwed)
	u.recount(c)
	for u.total > maxUnfinished {
		var oldest *meteredConn
		for debtor := range u.debtors {
			if oldest == nil || debtor.since < oldest.since {
				oldest = debtor
			}
		}
		u.drop(oldest)
		toClose = append(toClose, oldest)
	}
	return toClose
}

func (u *unfinished) drop(c *meteredConn) {
	c.closed = true
	u.recount(c)
}

func (u *unfinished) recount(c *meteredConn) {
	u.total -= c.counted
	if c.owed > ordinaryBytes && !c.closed {
		c.counted, u.debtors[c] = c.owed, struct{}{}
		if c.multiplexed.Load() {
			c.counted = min(c.owed, maxOwedHTTP2)
		}
		u.total += c.counted
	} else if c.counted > 0 {
		c.counted = 0
		delete(u.debtors, c)
	}
}
