package server

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

func (s *server) expectLive(t *testing.T, after time.Duration, want int) {
	t.Helper()
	time.Sleep(after)
	if got := s.get("/livez"); got.Code != want {
		t.Errorf("/livez gave HTTP %d, want %d: %s", got.Code, want, got.Body)
	}
}

func TestWedgeFailsLivezUntilItClears(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent atomic.Int32
		s, unwedge := quietServer(Options{}), make(chan struct{})
		go s.runWatchdog(t.Context(), watchdogTick, func() error {
			sent.Add(1)
			<-unwedge
			return nil
		})

		s.expectLive(t, 7*time.Second, http.StatusOK) // slow is not wedged
		s.expectLive(t, 30*time.Second, http.StatusInternalServerError)
		if n := sent.Load(); n != 1 {
			t.Errorf("the wedge stranded %d sentinels", n)
		}
		close(unwedge)
		s.expectLive(t, time.Millisecond, http.StatusOK)
	})
}

func TestSentinelsComplaintFailsLivez(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := quietServer(Options{})
		go s.runWatchdog(t.Context(), watchdogTick, func() error { return errors.New("a slot has leaked") })
		s.expectLive(t, 2*watchdogTick, http.StatusInternalServerError)
		if body := s.get("/livez").Body.String(); !strings.Contains(body, "[-]watchdog failed: a slot has leaked") {
			t.Errorf("got %q", body)
		}
	})
}

// silentWebhook lets connections be made, and never reads from one.
func silentWebhook(t *testing.T) (url string) {
	t.Helper()
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { port.Close() })
	return "http://" + port.Addr().String()
}

// This one is on the real clock, since the calls hang on a socket.
func TestFullProxyIsLive(t *testing.T) {
	cfg, err := config.Parse("breakwater.yaml", []byte(configText(silentWebhook(t), "deadline: 1m, limits: {maxConcurrent: 1, maxQueue: 1, maxQueueWait: 1m}")))
	if err != nil {
		t.Fatal(err)
	}
	plan, err := proxy.Prepare(cfg)
	if err != nil {
		t.Fatal(err)
	}
	s := quietServer(Options{})
	s.proxy = proxy.New(plan, "", zap.NewNop())
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	defer s.proxy.Close()

	outcomes := make(chan string, 3)
	for range cap(outcomes) {
		running.Go(func() {
			w := httptest.NewRecorder()
			s.proxy.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(`{"kind":"AdmissionReview"}`)))
			outcomes <- w.Header().Get("Breakwater-Outcome")
		})
	}
	if got := <-outcomes; got != string(event.QueueFull) {
		t.Fatalf("the first reply is %s, so the proxy is not full", got)
	}

	// Each sentinel goes out only once the last has been judged.
	rounds := make(chan struct{})
	running.Go(func() {
		s.runWatchdog(t.Context(), time.Millisecond, func() error {
			select {
			case rounds <- struct{}{}:
			case <-t.Context().Done():
			}
			return s.proxy.Sentinel()
		})
	})
	for began, judged := time.Now(), 0; time.Since(began) < 30*time.Second; {
		select {
		case <-rounds:
			if judged++; judged > 1 && s.get("/livez").Code == http.StatusOK {
				return
			}
		case <-time.After(time.Second):
		}
	}
	t.Errorf("a full proxy was never judged live: %s", s.get("/livez").Body)
}
