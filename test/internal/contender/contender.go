// Package contender starts Breakwater, or what an operator would use instead,
// in front of a webhook. Both benchmarks use the configurations kept here.
package contender

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"text/template"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/tools"
)

//go:embed nginx.conf haproxy.cfg breakwater.yaml.tmpl
var configs embed.FS

// Policy is what every contender is told alike. A zero field leaves Breakwater
// at its default, and gives the peers that same value.
type Policy struct {
	MaxConcurrent int
	AllowTTL      time.Duration
	// StaleAtOnce sets cache.staleAfter to 0s, which is how nginx always behaves.
	StaleAtOnce bool
}

// PeerMaxConcurrent is MaxConcurrent, or Breakwater's default.
func (p Policy) PeerMaxConcurrent() int { return cmp.Or(p.MaxConcurrent, 8) }

// PeerAllowTTL is AllowTTL, or Breakwater's default.
func (p Policy) PeerAllowTTL() time.Duration { return cmp.Or(p.AllowTTL, time.Minute) }

// Settings describe one run.
type Settings struct {
	Policy
	// Upstream is the host and port of a plain HTTP webhook.
	Upstream string
	// TLS makes the listener speak TLS and HTTP/2. None has no listener.
	TLS bool
}

// Proxy is a running contender.
type Proxy struct {
	Name    Name
	Address string
	// URL has no path. When it is https, CAFile and TLS verify it.
	URL    string
	CAFile string
	TLS    *tls.Config
	// PID is the main process's id, and zero for None.
	PID int
	// Breakwater is nil for the others.
	Breakwater *harness.Process

	cleanups []func()
}

// values fill a configuration's template.
type values struct {
	Settings
	Address  string
	CacheDir string
	AsRoot   bool
}

// Start returns once the contender is listening. The caller must Stop it.
func Start(ctx context.Context, name Name, settings Settings) (*Proxy, error) {
	p := &Proxy{Name: name}
	if name == None {
		p.Address, p.URL = settings.Upstream, "http://"+settings.Upstream
		return p, nil
	}
	if err := p.start(ctx, settings); err != nil {
		p.Stop()
		return nil, fmt.Errorf("start %s: %w", name.Title(), err)
	}
	return p, nil
}

// Stop ends the contender and removes its files.
func (p *Proxy) Stop() {
	for _, cleanup := range slices.Backward(p.cleanups) {
		cleanup()
	}
}

func (p *Proxy) start(ctx context.Context, settings Settings) error {
	dir, err := p.scratch("")
	if err != nil {
		return err
	}
	scheme := "http://"
	if settings.TLS {
		ca := certs.NewCA("contender")
		pair := ca.Server()
		scheme, p.CAFile, p.TLS = "https://", filepath.Join(dir, "ca.crt"), ca.ClientConfig(nil)
		if err := (harness.Files{"ca.crt": ca.PEM, "tls.pem": slices.Concat(pair.CertPEM, pair.KeyPEM)}).Write(dir); err != nil {
			return err
		}
	}
	v := values{Settings: settings, AsRoot: os.Geteuid() == 0}
	switch p.Name {
	case Nginx:
		if v.CacheDir, err = p.scratch("/dev/shm"); err != nil {
			v.CacheDir = "cache"
		}
		err = p.startPeer(ctx, dir, "nginx.conf", v, "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	case HAProxy:
		err = p.startPeer(ctx, dir, "haproxy.cfg", v, "-db", "-f", "haproxy.cfg")
	default:
		err = p.startBreakwater(dir, v)
	}
	p.URL = scheme + p.Address
	return err
}

func (p *Proxy) startPeer(ctx context.Context, dir, file string, v values, args ...string) (err error) {
	if v.Address, err = tools.ReserveAddress(); err != nil {
		return err
	}
	config, err := render(file, v)
	if err := errors.Join(err, harness.Files{file: config}.Write(dir)); err != nil {
		return err
	}
	process, err := tools.Start(dir, string(p.Name), args...)
	if err != nil {
		return err
	}
	p.Address, p.PID, p.cleanups = v.Address, process.PID(), append(p.cleanups, process.Kill)
	return process.Await(ctx, tools.Listening(p.Address))
}

func (p *Proxy) startBreakwater(dir string, v values) error {
	config, err := render("breakwater.yaml.tmpl", v)
	if err != nil {
		return err
	}
	process, err := harness.Launch(harness.Options{Dir: dir, Config: string(config), TLS: p.TLS})
	if err != nil {
		return err
	}
	p.Breakwater, p.Address, p.PID, p.cleanups = process, process.Address, process.PID(), append(p.cleanups, process.Kill)
	return nil
}

// scratch makes a folder that Stop removes.
func (p *Proxy) scratch(parent string) (string, error) {
	dir, err := os.MkdirTemp(parent, "contender-")
	if err == nil {
		p.cleanups = append(p.cleanups, func() { _ = os.RemoveAll(dir) })
	}
	return dir, err
}

func render(file string, v values) ([]byte, error) {
	t, err := template.ParseFS(configs, file)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = t.Execute(&out, v)
	return out.Bytes(), err
}
