package server

import (
	"net"
	"net/http"
	"time"
)

// closeWhenIdle stands in for http.Server.IdleTimeout. When an HTTP/2 connection
// dies with a stream open, net/http starts its own idle timer again, which keeps
// the connection's buffers in memory until it fires: clients that come and go
// could pile up two minutes of them, outside every bound.
//
// net/http reports one connection's states from one goroutine, StateClosed last.
func closeWhenIdle(conn net.Conn, state http.ConnState) {
	c := meterOf(conn)
	switch {
	case state == http.StateIdle && c.idle == nil:
		c.idle = time.AfterFunc(idleTimeout, func() { _ = conn.Close() })
	case state == http.StateIdle:
		c.idle.Reset(idleTimeout)
	case c.idle != nil:
		c.idle.Stop()
	}
}
