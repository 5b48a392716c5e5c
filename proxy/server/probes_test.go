package server

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"go.uber.org/goleak"
	"go.uber.org/zap"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// quietServer has nothing running, and logs nothing.
func quietServer(opts Options) *server {
	s, flush := newServer(opts)
	flush()
	s.log = zap.NewNop()
	return s
}

func (s *server) get(target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.probes().ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	return w
}

// The bodies are those of handleRootHealth in k8s.io/apiserver/pkg/server/healthz,
// except that ours gives the reason for a failure and takes a list in exclude.
func TestProbesSpeakKubeAPIServersFormat(t *testing.T) {
	const alive = "[+]ping ok\n[+]watchdog ok\n"
	for _, tc := range []struct {
		target   string
		draining bool
		status   int
		body     string
	}{
		{"/readyz", false, 200, "ok"},
		{"/readyz?verbose", false, 200, alive + "[+]shutdown ok\nreadyz check passed\n"},
		{"/healthz?verbose=false", false, 200, alive + "healthz check passed\n"},
		{"/livez?verbose&exclude=ping&exclude=watchdog", false, 200, "[+]ping excluded: ok\n[+]watchdog excluded: ok\nlivez check passed\n"},
		{"/livez?verbose&exclude=a%0A&exclude=etcd", false, 200, alive + `warn: some health checks cannot be excluded: no matches for "a\n","etcd"` + "\nlivez check passed\n"},
		{"/livez?exclude=etcd", false, 200, "ok"},
		{"/readyz", true, 503, alive + "[-]shutdown failed: the process is shutting down\nreadyz check failed\n"},
		{"/readyz?exclude=shutdown", true, 200, "ok"},
		{"/readyz?exclude=ping,shutdown", true, 200, "ok"},
		{"/readyz/ping", true, 200, "ok"},
		{"/livez", true, 200, "ok"},
		{"/healthz", true, 200, "ok"},
	} {
		s := quietServer(Options{})
		if tc.draining {
			s.shutdown.set(errDraining)
		}
		got := s.get(tc.target)
		if got.Code != tc.status || got.Body.String() != tc.body {
			t.Errorf("%s, draining %t: HTTP %d %q", tc.target, tc.draining, got.Code, got.Body)
		}
		if h := got.Header(); h.Get("Content-Type") != "text/plain; charset=utf-8" || h.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s: headers %v", tc.target, h)
		}
	}
}
