package gunicorn

import (
	"io"
	"net"
	"testing"
	"time"
)

// The cap is judged by this meter, so it must see what a proxy could get wrong:
// calls that no worker has accepted, from callers that have hung up.
func TestMeterCountsBacklogAndAbandonedCalls(t *testing.T) {
	const calls = 2 * Workers
	backlog, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer backlog.Close()
	m, err := startMeter(backlog.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer m.close()

	for i := range calls {
		caller, err := net.Dial("tcp", m.listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		if _, err := io.WriteString(caller, "request"); err != nil {
			t.Fatal(err)
		}
		caller.Close()
		awaitCalls(t, m, Calls{Total: i + 1, Active: i + 1, Peak: i + 1})
	}
	for i := range calls {
		worker, err := backlog.Accept()
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(worker); err != nil || string(got) != "request" {
			t.Fatalf("the worker read %q, %v", got, err)
		}
		awaitCalls(t, m, Calls{Total: calls, Active: calls - i, Peak: calls})
		worker.Close()
	}
	awaitCalls(t, m, Calls{Total: calls, Peak: calls})
}

func awaitCalls(t *testing.T, m *meter, want Calls) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); m.read() != want; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("calls = %+v, want %+v", m.read(), want)
		}
	}
}
