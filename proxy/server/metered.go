package server

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// maxUnfinished is in bytes off the wire. net/http turns a run of tiny
	// headers into about twenty times its size.
	maxUnfinished = 2 << 20
	// ordinaryBytes covers framing and pings. A connection that owes no more has no debt.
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

// meteredConn owes every byte that is read from it, until that byte turns out to be part
// of a request. A listener's connections may be maxUnfinished in debt together.
//
// A read is charged only when the connection comes back for more, so a whole request
// owes nothing however long it waits for the CPU. Bytes are counted beneath TLS, so one
// rule covers handshakes, HTTP/1.1 and HTTP/2.
type meteredConn struct {
	net.Conn
	port              *boundedListener
	busy, multiplexed atomic.Bool
	// terms are those of its TLS handshake, if it had one.
	terms *tls.Config
	// lastRead is the bytes that have been neither charged nor settled.
	lastRead atomic.Int64

	// These are guarded by port.mu. owed is negative while bytes are expected, and debt
	// is what counts of it. since is the last progress, or the start of a debt.
	owed, debt int64
	since      time.Time
}

func (c *meteredConn) Read(p []byte) (int, error) {
	last := c.lastRead.Swap(0)
	if last > 0 {
		c.charge(last)
	}
	n, err := c.Conn.Read(p)
	c.lastRead.Add(int64(n))
	return n, err
}

func (c *meteredConn) Close() error {
	c.port.mu.Lock()
	delete(c.port.conns, c)
	c.owe(0)
	c.port.mu.Unlock()
	return c.Conn.Close()
}

// owe needs port.mu held.
func (c *meteredConn) owe(owed int64) {
	c.port.debts -= c.debt
	c.owed, c.debt = min(owed, maxOwed), 0
	if owed > ordinaryBytes && c.port.conns[c] {
		c.debt = c.owed
	}
	if c.multiplexed.Load() {
		c.debt = min(c.debt, maxOwedHTTP2)
	}
	c.port.debts += c.debt
}

// charge adds to what c owes, and closes debtors until the listener is within its bound.
func (c *meteredConn) charge(n int64) {
	port := c.port
	port.mu.Lock()
	before := c.debt
	c.owe(c.owed + n)
	if before == 0 && c.debt > 0 {
		c.since = time.Now()
	}
	over := port.debts > maxUnfinished
	port.mu.Unlock()
	for over {
		debtor := port.stalest(func(c *meteredConn) bool { return c.debt > 0 && port.debts > maxUnfinished })
		if debtor == nil {
			return
		}
		_ = debtor.Close()
	}
}

// settle records progress: bytes already read that are now accounted for, and
// bytes that are expected next.
func (c *meteredConn) settle(read, expected int64) {
	c.port.mu.Lock()
	defer c.port.mu.Unlock()
	c.owe(max(min(c.owed+c.lastRead.Swap(0), maxOwed)-read, 0) - expected)
	c.since = time.Now()
}

// arrived accounts for a request's headers and arranges the same for its body,
// which from here on the proxy's own limits cover.
func (c *meteredConn) arrived(r *http.Request) {
	size, fields := ordinaryBytes+len(r.RequestURI), 0
	for name, values := range r.Header {
		size, fields = size+len(name)+len(values[0]), fields+len(values)
	}
	c.multiplexed.Store(r.ProtoMajor > 1)
	switch {
	case fields > ordinaryFields:
		// It holds as much memory as before it was finished, so it goes on owing.
	case r.ProtoMajor == 1 && r.ContentLength >= 0:
		// Nothing else can come before the body ends, whether or not it is read.
		c.settle(int64(size), framed(min(r.ContentLength, 1<<40)))
	default:
		c.settle(int64(size), 0)
		r.Body = &meteredBody{r.Body, c}
	}
}

// framed allows for the TLS records and the frames or chunks around n bytes.
func framed(n int64) int64 { return n + n/32 }

type meteredBody struct {
	io.ReadCloser
	conn *meteredConn
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.conn.settle(framed(int64(n)), 0)
	}
	return n, err
}
