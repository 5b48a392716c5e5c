package server

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net/url"
	"slices"
	"testing"

	"github.com/breakwater/breakwater/config"
)

func TestWhatWaitsForARestart(t *testing.T) {
	const (
		peers  = "peers: {address: '10.0.0.1:9442', keyFile: a}"
		public = "listen: {address: ':9440', tls: {certFile: a, keyFile: b, clientCAFile: c}}"
	)
	parse := func(text string) *config.Config {
		cfg, err := config.Parse("config", []byte(configText("http://127.0.0.1:1", "")+text))
		if err != nil {
			t.Fatal(err)
		}
		return cfg
	}
	for _, c := range [][3]string{
		{"", "log: {format: console}\nadmin: {socket: /a}", "[]"},
		{"", "state: {dir: a}", "[state.dir]"},
		{"", peers, "[peers.address peers.keyFile]"},
		{peers, "", "[peers.address peers.keyFile]"},
		{peers, "peers: {address: '10.0.0.1:9443', keyFile: b}", "[peers.address]"},
		{peers, "peers: {address: '10.0.0.1:9442', keyFile: b, join: ['cp2:9442']}", "[]"},
		{public, "listen: {address: ':9440', tls: {certFile: d, keyFile: e}}", "[]"},
		{public, "listen: {tls: {certFile: a, keyFile: b}}", "[listen.address listen.tls.clientCAFile]"},
	} {
		next := parse(c[1])
		if got := fmt.Sprint(config.Diff(servable(parse(c[0]), next), next)); got != c[2] {
			t.Errorf("from %q to %q: %s wait, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestKeyAndCallbackFilesAreWatched(t *testing.T) {
	files := filesOf(&config.Config{
		Peers:    config.Peers{KeyFile: "peers.key"},
		Webhooks: []config.Webhook{{Callback: config.Callback{TokenFile: "callback"}}},
	})
	if !slices.Contains(files, "peers.key") || !slices.Contains(files, "callback") {
		t.Errorf("got %q", files)
	}
}

func TestClientNamesMatchWholeNames(t *testing.T) {
	chain := []*x509.Certificate{{
		Subject:  pkix.Name{CommonName: "apiserver", Organization: []string{"masters"}},
		DNSNames: []string{"CP1.example", "*.nodes.example"},
		URIs:     []*url.URL{{Scheme: "spiffe", Host: "cluster", Path: "/apiserver"}},
	}, {Subject: pkix.Name{CommonName: "issuer"}}}
	for name, want := range map[string]bool{
		"apiserver": true, "cp1.example": true, "spiffe://cluster/apiserver": true,
		"api": false, "APIServer": false, "masters": false, "issuer": false, "a.nodes.example": false,
	} {
		if hasName(chain, []string{"other", name}) != want || hasName(nil, []string{name}) {
			t.Errorf("%s: want %t, and false with no certificate", name, want)
		}
	}
}
