package server

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/config"
)

func TestOnlyThePeersAddressNeedsARestart(t *testing.T) {
	on := config.Peers{Address: "10.0.0.1:9442", KeyFile: "a"}
	for name, c := range map[string]struct {
		old, next config.Peers
		refused   bool
	}{
		"turned on":         {config.Peers{}, on, true},
		"turned off":        {on, config.Peers{}, true},
		"moved":             {on, config.Peers{Address: "10.0.0.1:9443", KeyFile: "a"}, true},
		"new keys and list": {on, config.Peers{Address: on.Address, KeyFile: "b", Join: []string{"cp2:9442"}}, false},
	} {
		err := needsRestart(&config.Config{Peers: c.old}, &config.Config{Peers: c.next})
		if (err != nil) != c.refused || err != nil && !strings.Contains(err.Error(), "peers.address") {
			t.Errorf("%s: got %v", name, err)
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
