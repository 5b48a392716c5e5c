package blackbox

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func TestIdleConnectionsCannotUseUpTheDescriptors(t *testing.T) {
	t.Parallel()
	const descriptors = 256
	binary, err := harness.Binary()
	check(t, err)
	limited := filepath.Join(t.TempDir(), "limited")
	check(t, os.WriteFile(limited, fmt.Appendf(nil, "ulimit -n %d && exec \"$@\"\n", descriptors), 0o600))
	hook := healthyHook(t)
	p := harness.Start(t, harness.Options{
		Binary: "/bin/sh", Args: []string{limited, binary, "serve", "--config", harness.ConfigName}, Config: harness.Simple(hook.URL, patient).YAML(),
	})
	gate := hold(hook, fakehook.Healthy)
	busy := send(t.Context(), p, "/", harness.TokenReview("good-first"))
	awaitInFlight(t, hook, 1)
	hook.Set(fakehook.Healthy)

	// Each is answered once, and would then be kept for minutes.
	for _, address := range []string{p.Address, strings.TrimPrefix(p.AdminURL, "http://")} {
		for range 2 * descriptors {
			conn, err := net.Dial("tcp", address)
			check(t, err)
			t.Cleanup(func() { _ = conn.Close() })
			announce(t, conn, 0, nil)
		}
	}
	p.Client = harness.NewClient(nil)
	wantProbes(t, p, http.StatusOK, "/livez")
	want(t, p.Token("good-newcomer"), "allowed")
	close(gate)
	wantAll(t, busy, "allowed")
}
