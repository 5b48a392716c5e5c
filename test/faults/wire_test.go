package faults

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// wire is a TCP relay that can be made to lose everything, without a word to
// either end.
type wire struct {
	address string
	// era is odd while the wire is cut. A connection carries data only in the
	// even era in which it was made.
	era atomic.Int32
}

func newWire(t *testing.T, target string) *wire {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	w := &wire{address: listener.Addr().String()}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				t.Error(err)
				return
			}
			era := w.era.Load()
			running.Go(func() { w.carry(far, near, era) })
			running.Go(func() { w.carry(near, far, era) })
		}
	})
	// The proxy is killed before this runs, which ends every connection.
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return w
}

func (w *wire) cut()  { w.era.Add(1) }
func (w *wire) mend() { w.era.Add(1) }

func (w *wire) carry(to, from net.Conn, era int32) {
	defer to.Close()
	buffer := make([]byte, 16<<10)
	for {
		n, err := from.Read(buffer)
		if err == nil && era%2 == 0 && era == w.era.Load() {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}
