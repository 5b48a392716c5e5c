package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"
)

// network is what lies between a dialler and the fake webhook, whose lock guards it.
type network struct {
	replicas map[string]*fakeReplica
}

type fakeReplica struct {
	usage
	stopped bool
	links   []*link
}

func (n *network) replica(address string) *fakeReplica {
	if n.replicas == nil {
		n.replicas = map[string]*fakeReplica{}
	}
	if n.replicas[address] == nil {
		n.replicas[address] = new(fakeReplica)
	}
	return n.replicas[address]
}

func (w *fakeWebhook) usedAt(address string) usage {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.replica(address).usage
}

// setStopped kills a replica, with its connections, or starts it again.
func (w *fakeWebhook) setStopped(address string, stopped bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	at := w.replica(address)
	if at.stopped = stopped; stopped {
		for _, l := range at.links {
			l.reset.Store(true)
			_ = l.Close()
		}
		at.links = nil
	}
}

func (w *fakeWebhook) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if client, server := w.connect(address); client != nil {
		select {
		case w.conns <- server:
			return client, nil
		case <-w.closed:
		case <-ctx.Done():
		}
	}
	return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
}

// connect returns nothing if the connection is refused.
func (w *fakeWebhook) connect(address string) (client, server net.Conn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	at := w.replica(address)
	if w.down || at.stopped {
		return nil, nil
	}
	near, far := net.Pipe()
	l := &link{Conn: far, address: address}
	at.links = append(at.links, l)
	return dialled{near, l}, l
}

// link is the webhook's end of a connection.
type link struct {
	net.Conn
	address string
	// reset has the other end see a close as a reset, which kube-apiserver retries.
	reset atomic.Bool
}

// dialled is the other end.
type dialled struct {
	net.Conn
	link *link
}

func (d dialled) Read(p []byte) (int, error) {
	n, err := d.Conn.Read(p)
	return n, d.explain("read", err)
}

func (d dialled) Write(p []byte) (int, error) {
	n, err := d.Conn.Write(p)
	return n, d.explain("write", err)
}

func (d dialled) explain(op string, err error) error {
	if d.link.reset.Load() && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe)) {
		return &net.OpError{Op: op, Net: "tcp", Err: syscall.ECONNRESET}
	}
	return err
}

type linkKey struct{}

func withLink(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, linkKey{}, conn)
}

// linkOf makes up a link for a request that came over none.
func linkOf(r *http.Request) *link {
	if l, ok := r.Context().Value(linkKey{}).(*link); ok {
		return l
	}
	return new(link)
}

type pipeListener struct{ hook *fakeWebhook }

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.hook.conns:
		return conn, nil
	case <-l.hook.closed:
		return nil, net.ErrClosed
	}
}

func (l pipeListener) Close() error {
	close(l.hook.closed)
	return nil
}

func (pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }
