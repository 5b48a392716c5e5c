// Package contender starts Breakwater, or what an operator would use instead, in
// front of a webhook.
package contender

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"slices"
	"text/template"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/tools"
)

//go:embed nginx.conf haproxy.cfg haproxy-replicas.cfg
var configs embed.FS

// Settings describe one run.
type Settings struct {
	// Upstreams are host and port. Only HAProxy's configuration for replicas takes several.
	Upstreams   []string
	UpstreamTLS bool
	// TLS has the listener speak TLS, and HTTP/2 unless HTTP1Only is set.
	TLS, HTTP1Only bool
	// CA signs the listener's certificate and the upstream's. A config may name it as ca.crt.
	CA *certs.CA

	// Webhook is Breakwater's one entry under webhooks, in YAML's flow style.
	Webhook string

	// The rest is for nginx and HAProxy.
	MaxConcurrent int
	AllowTTL      time.Duration
	// Replicated has HAProxy retry, and Checks has it check each upstream's health.
	Replicated, Checks bool
}

// Proxy is a running contender.
type Proxy struct {
	Contender
	Address string
	// URL has no path.
	URL string
	// PID is the main process's id, and zero if there is no proxy.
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
func (c Contender) Start(ctx context.Context, s Settings) (*Proxy, error) {
	p := &Proxy{Contender: c}
	if !c.IsProxy() {
		p.Address, p.URL = s.Upstreams[0], URL(s.Upstreams[0], s.UpstreamTLS)
		return p, nil
	}
	if err := p.start(ctx, s); err != nil {
		p.Stop()
		return nil, fmt.Errorf("start %s: %w", c.Title(), err)
	}
	p.URL = URL(p.Address, s.TLS)
	return p, nil
}

// URL puts a scheme before an address.
func URL(address string, secure bool) string {
	if secure {
		return "https://" + address
	}
	return "http://" + address
}

// Stop ends the contender and removes its files.
func (p *Proxy) Stop() {
	for _, cleanup := range slices.Backward(p.cleanups) {
		cleanup()
	}
}

func (p *Proxy) start(ctx context.Context, s Settings) error {
	dir, err := p.scratch("")
	if err != nil {
		return err
	}
	pair := s.CA.Server()
	if err := (harness.Files{"ca.crt": s.CA.PEM, "tls.pem": slices.Concat(pair.CertPEM, pair.KeyPEM)}).Write(dir); err != nil {
		return err
	}
	v := values{Settings: s, AsRoot: os.Geteuid() == 0}
	switch {
	case p.Name == Nginx:
		if v.CacheDir, err = p.scratch("/dev/shm"); err != nil {
			v.CacheDir = "cache"
		}
		return p.startRival(ctx, dir, "nginx.conf", v, "-p", dir, "-e", "stderr", "-c")
	case p.Name == HAProxy && s.Replicated:
		return p.startRival(ctx, dir, "haproxy-replicas.cfg", v, "-db", "-f")
	case p.Name == HAProxy:
		return p.startRival(ctx, dir, "haproxy.cfg", v, "-db", "-f")
	default:
		return p.startBreakwater(dir, s)
	}
}

// startRival puts the configuration's name after args.
func (p *Proxy) startRival(ctx context.Context, dir, file string, v values, args ...string) (err error) {
	if v.Address, err = tools.ReserveAddress(); err != nil {
		return err
	}
	var config bytes.Buffer
	err = template.Must(template.ParseFS(configs, file)).Execute(&config, v)
	if err := errors.Join(err, harness.Files{file: config.Bytes()}.Write(dir)); err != nil {
		return err
	}
	process, err := tools.Start(dir, string(p.Name), append(args, file)...)
	if err != nil {
		return err
	}
	p.Address, p.PID, p.cleanups = v.Address, process.PID(), append(p.cleanups, process.Kill)
	return process.Await(ctx, tools.Listening(p.Address))
}

func (p *Proxy) startBreakwater(dir string, s Settings) error {
	var config harness.Config
	options := harness.Options{Binary: p.Binary, Dir: dir}
	if s.TLS {
		config.Listen, options.TLS = fmt.Sprintf("tls: {certFile: tls.pem, keyFile: tls.pem}, http2: %t", !s.HTTP1Only), s.CA.ClientConfig(nil)
	}
	options.Config = config.YAML() + "- " + s.Webhook + "\n"
	process, err := harness.Launch(options)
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
