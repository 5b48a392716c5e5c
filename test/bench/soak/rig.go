package soak

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/tools"
)

const (
	// The cap moves between these at each reload.
	lowCap, highCap = 8, 13
	canaryToken     = marker + "-good-canary"
	auditName       = "audit.log"
)

// The webhooks' names, which are also their paths.
const (
	// replicated has three replicas that speak HTTP/1.1.
	replicated = "replicated"
	// secure has one that speaks HTTP/2, and a canary.
	secure = "secure"
	// observed shares the first of the three, in observe mode.
	observed = "observed"
)

// rig is two instances of the binary that are peers, before the same webhooks.
// proxy is the one that is measured; peer comes and goes.
type rig struct {
	dir         string
	ca          *certs.CA
	proxy, peer *harness.Process
	// addresses are where proxy and peer listen for each other.
	addresses [2]string
	// peerListen is where the peer takes reviews, across its restarts.
	peerListen string
	replicas   [3]*fakehook.Hook
	secure     *fakehook.Hook
	found      *findings
	search     *search

	// done counts what the metrics do not.
	done map[feat]int
}

func newRig(found *findings) (_ *rig, err error) {
	r := &rig{ca: certs.NewCA("soak"), found: found, search: &search{found: found}, done: map[feat]int{}}
	if r.dir, err = os.MkdirTemp("", "soak"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	for i := range r.replicas {
		if r.replicas[i], err = fakehook.Listen(fakehook.Options{}, healthy); err != nil {
			return nil, err
		}
	}
	if r.secure, err = fakehook.Listen(fakehook.Options{Cert: r.ca.Server()}, healthy); err != nil {
		return nil, err
	}
	for i := range r.addresses {
		if r.addresses[i], err = tools.ReserveAddress(); err != nil {
			return nil, err
		}
	}
	if r.peerListen, err = tools.ReserveAddress(); err != nil {
		return nil, err
	}
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	files := r.newCertificate()
	files["ca.crt"], files["canary.token"] = r.ca.PEM, []byte(canaryToken)
	files["peers.key"] = []byte(base64.StdEncoding.EncodeToString(key) + "\n")
	if r.proxy, err = r.launch("proxy", r.config(0, r.addresses[0]), files); err != nil {
		return nil, err
	}
	// The first address in a config is the listener's.
	r.peer, err = r.launch("peer", strings.Replace(r.config(0, r.addresses[1]), "127.0.0.1:0", r.peerListen, 1), files)
	return r, err
}

func (r *rig) launch(name, config string, files harness.Files) (*harness.Process, error) {
	// Setting GOGC turns off the floor under the heap, which would hide a small leak.
	return harness.Launch(harness.Options{Dir: filepath.Join(r.dir, name), Config: config, Files: files, TLS: r.ca.ClientConfig(nil), Env: []string{"GOGC=100"}})
}

func (r *rig) hooks() []*fakehook.Hook { return append([]*fakehook.Hook{r.secure}, r.replicas[:]...) }

func (r *rig) setAll(script fakehook.Script) {
	for _, hook := range r.hooks() {
		hook.Set(script)
	}
}

func (r *rig) newCertificate() harness.Files {
	pair := r.ca.Server()
	return harness.Files{"tls.crt": pair.CertPEM, "tls.key": pair.KeyPEM}
}

// config differs from one version to the next, also in its list of replicas. The
// caches are small, so that they are full by the end of the warm-up.
func (r *rig) config(version int, peerAddress string) string {
	settings := func(name string, more ...string) []string {
		return append(more,
			"path: /"+name,
			"deadline: 400ms",
			fmt.Sprintf("breaker: {failures: %d, openFor: 300ms}", 4+version%3),
			"cache: {allowTTL: 500ms, denyTTL: 500ms, maxAllows: 300, maxDenials: 300}",
			"authorization: {allowTTL: 500ms, denyTTL: 500ms}",
			fmt.Sprintf("refuse: [{issuer: %s}, {user: %s}]", refusedIssuer, refusedUser),
		)
	}
	var replicas []string
	for i, hook := range r.replicas {
		if i != 1 || version%3 != 1 {
			replicas = append(replicas, `"`+hook.Address+`"`)
		}
	}
	limits := fmt.Sprintf("limits: {maxConcurrent: %d}", [...]int{highCap, lowCap}[version%2])
	return harness.Config{
		Listen: "tls: {certFile: tls.crt, keyFile: tls.key}",
		Admin:  "socket: admin.sock",
		Log:    "level: debug",
		State:  "dir: state",
		Webhooks: []harness.Webhook{
			// With no cap set, this one learns its limits.
			{Name: replicated, URL: r.replicas[0].URL, Upstream: "timeout: 1s, replicas: [" + strings.Join(replicas, ", ") + "]", Settings: settings(replicated)},
			{Name: secure, URL: r.secure.URL, Upstream: "timeout: 1s, tls: {caFile: ca.crt}", Settings: settings(secure, limits, "canary: {tokenFile: canary.token}")},
			{Name: observed, URL: r.replicas[0].URL + "/observed", Upstream: "timeout: 1s", Settings: settings(observed, limits, "mode: observe")},
		},
	}.YAML() + fmt.Sprintf("audit: {file: %s}\npeers: {address: %q, join: [%q, %q], keyFile: peers.key}\n", auditName, peerAddress, r.addresses[0], r.addresses[1])
}

// stop ends a process gracefully, and searches its last words.
func (r *rig) stop(p *harness.Process) error {
	err := errors.Join(p.Stop(), r.searchFile(inState, p, stateName), r.searchFile(inAudit, p, auditName))
	log := p.Output()
	r.search.scan(inLog, []byte(log))
	if at := strings.Index(log, "panic"); at >= 0 {
		r.found.add("the log tells of a panic", "%.2000s", log[at:])
	}
	return err
}

func (r *rig) close() {
	for _, p := range []*harness.Process{r.proxy, r.peer} {
		if p != nil {
			p.Kill()
		}
	}
	for _, hook := range r.hooks() {
		if hook != nil {
			hook.Close()
		}
	}
	_ = os.RemoveAll(r.dir)
}
