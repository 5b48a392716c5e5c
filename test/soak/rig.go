package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

const (
	// The cap moves between these at each reload.
	lowCap, highCap = 8, 13
	canaryToken     = marker + "-good-canary"
)

// rig is the binary before two webhooks: one of each protocol.
type rig struct {
	dir    string
	ca     *certs.CA
	proxy  *harness.Process
	hooks  map[string]*fakehook.Hook
	found  *findings
	search *search

	purges int
}

func newRig(found *findings) (_ *rig, err error) {
	r := &rig{ca: certs.NewCA("soak"), hooks: map[string]*fakehook.Hook{}, found: found, search: &search{found: found}}
	if r.dir, err = os.MkdirTemp("", "soak"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	for name, options := range map[string]fakehook.Options{"http1": {}, "http2": {Cert: r.ca.Server()}} {
		hook, err := fakehook.Listen(options, healthy)
		if err != nil {
			return nil, err
		}
		r.hooks[name] = hook
	}
	files := r.newCertificate()
	files["ca.crt"], files["canary.token"] = r.ca.PEM, []byte(canaryToken)
	r.proxy, err = harness.Launch(harness.Options{Dir: r.dir, Config: r.config(0), Files: files, TLS: r.ca.ClientConfig(nil)})
	return r, err
}

func (r *rig) newCertificate() harness.Files {
	pair := r.ca.Server()
	return harness.Files{"tls.crt": pair.CertPEM, "tls.key": pair.KeyPEM}
}

// config differs from one version to the next. The caches are small, so that
// they are full by the end of the warm-up.
func (r *rig) config(version int) string {
	settings := func(name string) []string {
		return []string{
			"path: /" + name,
			"deadline: 400ms",
			fmt.Sprintf("limits: {maxConcurrent: %d}", [...]int{highCap, lowCap}[version%2]),
			fmt.Sprintf("breaker: {failures: %d, openFor: 300ms}", 4+version%3),
			"cache: {allowTTL: 500ms, denyTTL: 500ms, maxAllows: 300, maxDenials: 300}",
			"authorization: {allowTTL: 500ms, denyTTL: 500ms}",
			fmt.Sprintf("refuse: [{issuer: %s}]", refusedIssuer),
		}
	}
	return harness.Config{
		Listen: "tls: {certFile: tls.crt, keyFile: tls.key}",
		Admin:  "socket: admin.sock",
		Log:    "level: debug",
		State:  "dir: state",
		Webhooks: []harness.Webhook{
			{Name: "http1", URL: r.hooks["http1"].URL, Upstream: "timeout: 1s", Settings: settings("http1")},
			{
				Name: "http2", URL: r.hooks["http2"].URL, Upstream: "timeout: 1s, tls: {caFile: ca.crt}",
				Settings: append(settings("http2"), "canary: {tokenFile: canary.token}"),
			},
		},
	}.YAML()
}

// inspect checks the probes, and searches what the process shows and stores.
func (r *rig) inspect() error {
	for path, place := range map[string]place{"/livez?verbose": inProbes, "/readyz?verbose": inProbes, "/metrics": inMetrics, "/status": inStatus} {
		res, err := harness.Get(r.proxy.Client, r.proxy.AdminURL+path)
		if err != nil {
			return err
		}
		if res.Code != http.StatusOK {
			return fmt.Errorf("%s gave %v", path, res)
		}
		r.search.scan(place, res.Body)
	}
	return r.searchState()
}

func (r *rig) searchState() error {
	state, err := os.ReadFile(filepath.Join(r.dir, "state", "allows"))
	if errors.Is(err, os.ErrNotExist) {
		return nil // It is not saved yet. The search fails if it never is.
	}
	r.search.scan(inState, state)
	return err
}

// stop ends the process gracefully, and searches its last words.
func (r *rig) stop() error {
	err := errors.Join(r.proxy.Stop(), r.searchState())
	log := r.proxy.Output()
	r.search.scan(inLog, []byte(log))
	if at := strings.Index(log, "panic"); at >= 0 {
		r.found.add("the log tells of a panic", "%.2000s", log[at:])
	}
	return err
}

func (r *rig) close() {
	if r.proxy != nil {
		r.proxy.Kill()
	}
	for _, hook := range r.hooks {
		hook.Close()
	}
	_ = os.RemoveAll(r.dir)
}
