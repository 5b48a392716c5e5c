package peers

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
)

// memberlist reads a whole message, of up to 20 MiB, before it can check the key.
// These bound what strangers can make it hold, in a process that every login needs.
const (
	maxStreams      = 256
	maxStreamBytes  = 4 << 20
	maxPendingBytes = 32 << 20
)

var errTooMuch = errors.New("too many bytes from peers at once")

// transport is memberlist's own, with bounds, counts, and calls that can be cut short.
type transport struct {
	*memberlist.NetTransport
	ctx     context.Context
	cancel  context.CancelFunc
	traffic *traffic
	streams chan net.Conn
	// stop ends admit, which must outlast the sockets: they wait to hand over each stream.
	stop func()
	// open counts the inbound streams, and pending the bytes read from them.
	open, pending atomic.Int64
}

func newTransport(ctx context.Context, sockets *memberlist.NetTransport, traffic *traffic) *transport {
	closed := make(chan struct{})
	t := &transport{NetTransport: sockets, traffic: traffic, streams: make(chan net.Conn), stop: sync.OnceFunc(func() { close(closed) })}
	t.ctx, t.cancel = context.WithCancel(ctx)
	go t.admit(closed)
	return t
}

func (t *transport) admit(closed <-chan struct{}) {
	for {
		select {
		case <-closed:
			return
		case conn := <-t.NetTransport.StreamCh():
			if t.open.Load() >= maxStreams {
				_ = conn.Close()
				continue
			}
			t.open.Add(1)
			s := t.track(conn, true)
			select {
			case t.streams <- s:
			case <-t.ctx.Done():
				_ = s.Close()
			}
		}
	}
}

func (t *transport) StreamCh() <-chan net.Conn { return t.streams }

func (t *transport) Shutdown() error {
	t.cancel()
	defer t.stop()
	return t.NetTransport.Shutdown()
}

func (t *transport) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(t.ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(patience)) // memberlist sets none for a send
	return t.track(conn, false), nil
}

func (t *transport) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	return t.DialTimeout(to.Addr, timeout)
}

func (t *transport) track(conn net.Conn, inbound bool) *stream {
	s := &stream{Conn: conn, transport: t}
	unwatch := context.AfterFunc(t.ctx, func() { _ = conn.Close() })
	s.release = sync.OnceFunc(func() {
		unwatch()
		t.pending.Add(-s.read)
		if inbound {
			t.open.Add(-1)
		}
	})
	return s
}

// stream is read and closed by one goroutine.
type stream struct {
	net.Conn
	transport *transport
	read      int64
	release   func()
}

func (s *stream) Read(p []byte) (int, error) {
	if s.read > maxStreamBytes || s.transport.pending.Load() > maxPendingBytes {
		return 0, errTooMuch
	}
	n, err := s.Conn.Read(p)
	s.read += int64(n)
	s.transport.pending.Add(int64(n))
	s.transport.traffic.received.bytes.Add(uint64(n))
	return n, err
}

func (s *stream) Write(p []byte) (int, error) {
	n, err := s.Conn.Write(p)
	s.transport.traffic.sent.bytes.Add(uint64(n))
	return n, err
}

func (s *stream) Close() error {
	s.release()
	return s.Conn.Close()
}
