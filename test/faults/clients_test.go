package faults

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/harness"
)

// readLimit is the documented time in which headers and body must arrive.
const readLimit = 10 * time.Second

func TestIdleClients(t *testing.T) {
	eachProtocol(t, func(t *testing.T, p protocol) {
		r := newRig(t, setup{protocol: p})
		r.keepServingKnownUser()
		conns := r.connect(crowd)
		r.awaitLogin("newcomer")
		check(t, forEach(len(conns), func(i int) error { return r.touch(conns[i]) }))
		hangUp(conns)
		r.awaitCrowdGone()
	})
}

// A third say nothing, a third never end their headers and a third never end
// their bodies. The last two keep sending, so a limit on each read is not enough.
func TestSlowClients(t *testing.T) {
	t.Parallel()
	const start = "POST / HTTP/1.1\r\nHost: breakwater\r\n"
	openings := []string{start + "Content-Length: 10000\r\n\r\n", start + "X-Slow: ", ""}
	r := newRig(t, setup{protocol: http1})
	r.keepServingKnownUser()

	var clients sync.WaitGroup
	defer clients.Wait()
	errs := make([]error, crowd)
	check(t, forEach(crowd, func(i int) error {
		conn, err := dial(t.Context(), "tcp", r.Address)
		if err != nil {
			return err
		}
		opening := openings[i%len(openings)]
		_, err = io.WriteString(conn, opening)
		clients.Go(func() { errs[i] = dawdle(conn, opening != "") })
		return err
	}))
	r.awaitLogin("newcomer")
	clients.Wait()
	for _, err := range errs {
		check(t, err)
	}
	if got, want := r.counted("slow_body"), (crowd+2)/3; got != want {
		t.Errorf("%d bodies were counted as slow, not %d", got, want)
	}
	r.awaitCrowdGone()
}

// dawdle waits for the proxy to hang up, and may drip a byte now and then.
func dawdle(conn net.Conn, drip bool) error {
	defer conn.Close()
	for start := time.Now(); time.Since(start) < readLimit+slack; {
		_ = conn.SetReadDeadline(time.Now().Add(2 * time.Second))
		if _, err := io.Copy(io.Discard, conn); !errors.Is(err, os.ErrDeadlineExceeded) {
			return nil
		}
		if drip {
			_, _ = io.WriteString(conn, " ") // The next read reports a failure.
		}
	}
	return fmt.Errorf("a slow client was still connected after %v", readLimit+slack)
}

func TestSlowStreams(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{protocol: http2})
	r.keepServingKnownUser()
	const callers = 3000 // as many as may be held of bodies that declare no length
	got := r.floodFrom(r.connectFor(callers), callers, unfinished)()
	got.only(t, "slow_body")
	got.within(t, readLimit)
	for _, res := range got["slow_body"] {
		if res.Code != http.StatusRequestTimeout {
			t.Fatalf("got %v; want a 408", res)
		}
	}
}

// On HTTP/2 a slow client costs no connection, so a few connections bring more
// requests than may be held.
func TestSlowStreamsPastTheBound(t *testing.T) {
	t.Parallel()
	const callers = 9000
	r := newRig(t, setup{protocol: http2})
	r.keepServingKnownUser()
	conns := r.connectFor(callers)
	wait := r.floodFrom(conns, callers, unfinished)
	harness.Eventually(t, "the first are turned away", func() bool { return r.counted("at_capacity")+r.counted("slow_body") > 0 })
	check(t, r.tryKnownUser())
	hangUp(conns)
	wait().only(t, "slow_body", "at_capacity", noReply)
}

// unfinished is a body that stops after its opening, until it is closed.
func unfinished(int) io.Reader {
	rest, _ := io.Pipe()
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(strings.NewReader(`{"kind":`), rest), rest}
}

func (r *rig) awaitCrowdGone() {
	r.t.Helper()
	harness.Eventually(r.t, "the crowd's goroutines and descriptors are gone", func() bool {
		metrics := r.Metrics()
		return metrics.Sum("go_goroutines") < crowd/50 && metrics.Sum("process_open_fds") < crowd/50
	})
}
