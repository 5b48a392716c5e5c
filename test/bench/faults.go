package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/worlds"
)

// maxPaths bounds the admission webhooks that a trial registers, one for each path.
const maxPaths = 50

// faultsStage plays named worlds against the webhook that they describe.
func faultsStage() stage {
	return stage{
		rivals: func(w worlds.World) []contender.Name {
			if len(w.Replicas) > 1 && w.Kind != worlds.Admission {
				return []contender.Name{contender.None, contender.HAProxy}
			}
			return []contender.Name{contender.None}
		},
		charted: func(w worlds.World) []worlds.Measure { return []worlds.Measure{worlds.Users.Failing()} },
		shown:   []worlds.Measure{worlds.Users.Wait(99), worlds.PeakCalls()},
		start: func(r *rig, t *trial) error {
			if paths := len(t.Paths()); paths > maxPaths {
				return fmt.Errorf("its %d admission paths are too many to register; play it with make worlds", paths)
			}
			if err := r.serveWorld(t); err != nil {
				return err
			}
			return r.startProxies(t, contender.Settings{
				MaxConcurrent: t.Settings.MaxConcurrent, Replicated: true, Checks: t.Layout != worlds.OneAddress,
			})
		},
	}
}

// secure is true for admission too, which kube-apiserver sends only over TLS.
func (t *trial) secure() bool { return t.HTTP2 || t.Kind == worlds.Admission }

func listen(address string) (net.Listener, error) {
	return net.Listen("tcp", cmp.Or(address, "127.0.0.1:0"))
}

func (r *rig) serveWorld(t *trial) error {
	var cert *tls.Certificate
	if t.secure() {
		cert = new(r.ca.Server().TLS())
	}
	hook, err := worlds.Serve(t.World, listen, cert)
	if err != nil {
		return err
	}
	r.later(hook.Close)
	t.webhook = webhook{
		address: hook.Address, addresses: hook.Addresses, stop: hook.Close,
		token: func(review worlds.Review) string { return review.Token + t.tag },
		play:  func(ctx context.Context, ask worlds.AskFunc) (worlds.Result, error) { return hook.Play(ctx, ask), nil },
	}
	return nil
}

// startProxies puts the trial's contender before its webhook, as the world's layout says.
func (r *rig) startProxies(t *trial, s contender.Settings) error {
	settings, behindEach := t.Settings, [][]string{{t.address}}
	switch {
	case !t.contender.IsProxy():
	case t.Layout == worlds.Listed:
		settings, behindEach = settings.With(worlds.Listing(t.addresses)), [][]string{t.addresses}
	case t.Layout == worlds.Sidecars:
		behindEach, s.HTTP1Only = nil, true
		for _, address := range t.addresses {
			behindEach = append(behindEach, []string{address})
		}
	}
	if t.secure() {
		settings = settings.With(worlds.Settings{Upstream: []string{"tls: {caFile: ca.crt}"}})
	}
	s.TLS, s.UpstreamTLS = true, t.secure()
	for _, s.Upstreams = range behindEach {
		s.Webhook = settings.YAML(contender.URL(s.Upstreams[0], t.secure()))
		p, err := r.startProxy(t.contender, s)
		if err != nil {
			return err
		}
		t.proxies, t.url = append(t.proxies, p), p.URL
	}
	if len(t.proxies) == 1 {
		return nil
	}
	address, err := r.startBalancer(t.proxies)
	t.url = contender.URL(address, true)
	return err
}

// startBalancer gives each new connection to the next proxy, as a Service does.
func (r *rig) startBalancer(proxies []*contender.Proxy) (address string, err error) {
	listener, err := listen("")
	if err != nil {
		return "", err
	}
	r.later(func() { _ = listener.Close() })
	go func() {
		for turn := 0; ; turn++ {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go splice(caller, proxies[turn%len(proxies)].Address)
		}
	}()
	return listener.Addr().String(), nil
}

// splice copies both ways until either side ends, as a proxy does with its rig.
func splice(caller net.Conn, address string) {
	defer func() { _ = caller.Close() }()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, caller)
		_ = server.Close()
	}()
	_, _ = io.Copy(caller, server)
}
