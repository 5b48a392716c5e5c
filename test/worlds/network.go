package worlds

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

// network is listeners and connections in memory, which fake time can see are idle.
type network struct {
	// buffered lets both ends write at once, as TLS and HTTP/2 do. It costs CPU.
	buffered bool

	mu        sync.Mutex
	listeners map[string]*listener
}

type listener struct {
	address  net.Addr
	accepted chan net.Conn
	open     context.Context
	close    context.CancelFunc
}

func (n *network) listen(address string) (net.Listener, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if address == "" {
		address = fmt.Sprintf("10.0.0.%d:5000", len(n.listeners)+1)
	}
	l := &listener{address: net.TCPAddrFromAddrPort(netip.MustParseAddrPort(address)), accepted: make(chan net.Conn)}
	l.open, l.close = context.WithCancel(context.Background())
	n.listeners[address] = l
	return l, nil
}

func (n *network) dial(_ context.Context, _, address string) (net.Conn, error) {
	n.mu.Lock()
	l := n.listeners[address]
	n.mu.Unlock()
	near, far := net.Pipe()
	if n.buffered {
		near, far = buffer(near), buffer(far)
	}
	reset := new(atomic.Bool)
	select {
	case l.accepted <- conn{far, reset}:
		return conn{near, reset}, nil
	case <-l.open.Done():
		_, _ = near.Close(), far.Close()
		return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: l.address, Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	}
}

func (n *network) lookup(_ context.Context, _, host string) ([]netip.Addr, error) {
	return nil, &net.DNSError{Err: "a world has addresses and no names", Name: host, IsNotFound: true}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.accepted:
		return c, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error   { l.close(); return nil }
func (l *listener) Addr() net.Addr { return l.address }

// conn can end in a reset, as a TCP connection does that is closed with no linger.
type conn struct {
	net.Conn
	reset *atomic.Bool
}

func (c conn) SetLinger(int) error { c.reset.Store(true); return nil }

func (c conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil && c.reset.Load() {
		err = &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("read", syscall.ECONNRESET)}
	}
	return n, err
}

// bufferedConn writes in the background. What is unsent when it closes is lost.
type bufferedConn struct {
	net.Conn
	unsent chan []byte
	open   context.Context
	close  context.CancelFunc
}

func buffer(pipe net.Conn) net.Conn {
	c := &bufferedConn{Conn: pipe, unsent: make(chan []byte, 64)}
	c.open, c.close = context.WithCancel(context.Background())
	go func() {
		for {
			select {
			case p := <-c.unsent:
				_, _ = pipe.Write(p) // The reader reports a closed pipe.
			case <-c.open.Done():
				return
			}
		}
	}()
	return c
}

func (c *bufferedConn) Write(p []byte) (int, error) {
	select {
	case c.unsent <- bytes.Clone(p):
		return len(p), nil
	case <-c.open.Done():
		return 0, net.ErrClosed
	}
}

func (c *bufferedConn) Close() error {
	c.close()
	return c.Conn.Close()
}
