package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/template"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/tools"
)

//go:embed haproxy.cfg
var haproxyConfig string

// start builds the row's layout with this trial's contender, and sets url.
func (t *trial) start(ctx context.Context, dir string, ca *certs.CA) error {
	var options fakehook.Options
	if t.secure() {
		options.Cert = ca.Server()
	}
	var addresses []string
	for range t.layout.replicas() {
		r, err := startReplica(options)
		if err != nil {
			return err
		}
		t.replicas, t.cleanups, addresses = append(t.replicas, r), append(t.cleanups, r.stop), append(addresses, r.address)
	}

	var address string
	var err error
	switch t.layout {
	case single, listed:
		address, err = t.startProxy(ctx, dir, ca, addresses...)
	case balanced:
		if address, err = t.startBalancer(addresses); err == nil {
			address, err = t.startProxy(ctx, dir, ca, address)
		}
	case sidecars:
		for i := range addresses {
			if addresses[i], err = t.startProxy(ctx, dir, ca, addresses[i]); err != nil {
				return err
			}
		}
		address, err = t.startBalancer(addresses)
	}
	t.url = "https://" + address
	if t.contender == contender.None {
		t.url = t.webhookURL(address)
	}
	return err
}

func (t *trial) secure() bool { return t.http2 || t.kind == creates }

func (t *trial) webhookURL(address string) string {
	if t.secure() {
		return "https://" + address
	}
	return "http://" + address
}

// startProxy returns the address of a proxy that listens with TLS.
func (t *trial) startProxy(ctx context.Context, parent string, ca *certs.CA, upstreams ...string) (string, error) {
	if t.contender == contender.None {
		return upstreams[0], nil
	}
	dir, err := os.MkdirTemp(parent, t.id+"-")
	if err != nil {
		return "", err
	}
	pair := ca.Server()
	if err := (harness.Files{"ca.crt": ca.PEM, "tls.pem": slices.Concat(pair.CertPEM, pair.KeyPEM)}).Write(dir); err != nil {
		return "", err
	}
	if t.contender == contender.HAProxy {
		return t.startHAProxy(ctx, dir, upstreams)
	}
	process, err := harness.Launch(harness.Options{Dir: dir, Config: t.breakwaterConfig(upstreams)})
	if err != nil {
		return "", err
	}
	t.breakwaters, t.cleanups = append(t.breakwaters, process), append(t.cleanups, process.Kill)
	return process.Address, nil
}

// breakwaterConfig leaves at its default all that the row does not set.
func (t *trial) breakwaterConfig(upstreams []string) string {
	listen, settings := "tls: {certFile: tls.pem, keyFile: tls.pem}", slices.Clone(t.settings)
	var upstream []string
	if t.upstream != "" {
		upstream = append(upstream, t.upstream)
	}
	if t.secure() {
		upstream = append(upstream, "tls: {caFile: ca.crt}")
	}
	if t.layout == listed {
		upstream = append(upstream, `replicas: ["`+strings.Join(upstreams, `", "`)+`"]`)
	}
	if t.layout == sidecars {
		listen += ", http2: false"
	}
	if t.maxConcurrent > 0 {
		settings = append(settings, fmt.Sprintf("limits: {maxConcurrent: %d}", t.maxConcurrent))
	}
	return harness.Config{Listen: listen, Webhooks: []harness.Webhook{
		{URL: t.webhookURL(upstreams[0]), Upstream: strings.Join(upstream, ", "), Settings: settings},
	}}.YAML()
}

func (t *trial) startHAProxy(ctx context.Context, dir string, upstreams []string) (string, error) {
	address, err := tools.ReserveAddress()
	if err != nil {
		return "", err
	}
	var config bytes.Buffer
	err = template.Must(template.New("").Parse(haproxyConfig)).Execute(&config, struct {
		Address                          string
		Upstreams                        []string
		MaxConcurrent                    int
		Checks, ListenHTTP2, ServerHTTP2 bool
	}{address, upstreams, t.maxConcurrent, t.layout != balanced, t.layout != sidecars, t.http2})
	if err := errors.Join(err, harness.Files{"haproxy.cfg": config.Bytes()}.Write(dir)); err != nil {
		return "", err
	}
	process, err := tools.Start(dir, "haproxy", "-db", "-f", "haproxy.cfg")
	if err != nil {
		return "", err
	}
	t.cleanups = append(t.cleanups, process.Kill)
	return address, process.Await(ctx, tools.Listening(address))
}
