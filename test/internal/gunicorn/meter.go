package gunicorn

import (
	"bufio"
	"context"
	"io"
	"net"
	"sync"
)

// Calls counts calls as the webhook's host sees them. One lasts from its first
// byte until gunicorn starts to answer, so it counts while it waits in the
// listen backlog, and after its caller has hung up.
type Calls struct {
	Total  int
	Active int
	Peak   int
}

// meter relays TCP to gunicorn and counts. Workers cannot do the counting: they
// do not see the backlog, so 13 of them would never report more than 13. A sync
// worker closes each connection after one reply, so a connection is one call.
type meter struct {
	listener net.Listener
	target   string
	cancel   context.CancelFunc
	relays   sync.WaitGroup

	mu    sync.Mutex
	calls Calls
}

func startMeter(target string) (*meter, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	m := &meter{listener: listener, target: target, cancel: cancel}
	m.relays.Go(func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			m.relays.Go(func() { m.relay(ctx, caller) })
		}
	})
	return m, nil
}

func (m *meter) relay(ctx context.Context, caller net.Conn) {
	defer caller.Close()
	// Dial before the first byte: an idle connection ties up a sync worker, and
	// the meter must not hide that.
	worker, err := new(net.Dialer).DialContext(ctx, "tcp", m.target)
	if err != nil {
		return
	}
	defer worker.Close()
	defer context.AfterFunc(ctx, func() { _, _ = caller.Close(), worker.Close() })()

	request, reply := bufio.NewReader(caller), bufio.NewReader(worker)
	if _, err := request.Peek(1); err != nil {
		return
	}
	m.begin()
	m.relays.Go(func() {
		_, _ = io.Copy(worker, request)
		// Only half is closed, so that we still learn when the worker is done.
		_ = worker.(*net.TCPConn).CloseWrite()
	})
	_, _ = reply.Peek(1)
	// End it before the caller can know, or its next call could seem to overlap.
	m.end()
	_, _ = io.Copy(caller, reply)
}

func (m *meter) begin() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls.Total++
	m.calls.Active++
	m.calls.Peak = max(m.calls.Peak, m.calls.Active)
}

func (m *meter) end() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls.Active--
}

func (m *meter) resetPeak() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls.Peak = m.calls.Active
}

func (m *meter) read() Calls {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.calls
}

func (m *meter) close() {
	_ = m.listener.Close()
	m.cancel()
	m.relays.Wait()
}
