package server

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"time"
)

type connKey struct{}

// bound limits srv's connections and its unfinished requests. It must then serve the
// listener that is returned, with any TLS on top of it.
func bound(srv *http.Server, port net.Listener, limit connectionLimit) *boundedListener {
	bounded := &boundedListener{
		Listener: port, connectionLimit: limit,
		budget: &unfinished{debtors: map[*meteredConn]struct{}{}}, quietSince: map[*meteredConn]time.Time{},
	}
	// An idle connection stays until its room is needed. net/http's own timer would keep
	// the buffers of a dead HTTP/2 connection in memory until it fired, outside every bound.
	srv.IdleTimeout = -1
	handler := srv.Handler
	srv.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, meterOf(conn))
	}
	srv.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		connOf(r).arrived(r)
		handler.ServeHTTP(w, r)
		if metered, ok := r.Body.(*meteredBody); ok {
			r.Body = metered.ReadCloser // net/http looks at its type
		}
	})
	srv.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateIdle {
			meterOf(conn).settle(0, 0) // what was expected and has not come is not saved up
		}
		bounded.track(meterOf(conn), state)
	}
	return bounded
}

func connOf(r *http.Request) *meteredConn { return r.Context().Value(connKey{}).(*meteredConn) }

func meterOf(conn net.Conn) *meteredConn {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return conn.(*meteredConn)
}

func (c *meteredConn) Read(p []byte) (int, error) {
	last := c.lastRead.Swap(0)
	if last > 0 {
		for _, debtor := range c.budget.charge(c, last) {
			_ = debtor.Conn.Close()
		}
	}
	n, err := c.Conn.Read(p)
	c.lastRead.Add(int64(n))
	return n, err
}

func (c *meteredConn) Close() error {
	c.budget.mu.Lock()
	c.budget.drop(c)
	c.budget.mu.Unlock()
	return c.Conn.Close()
}

// greeted accounts for a ClientHello, and for the certificate that is to follow.
func (c *meteredConn) greeted(secure *tls.Config) {
	var expected int64
	if secure.ClientAuth != tls.NoClientCert {
		expected = handshakeFlight
	}
	c.settle(handshakeFlight, expected)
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
