package server

import (
	"crypto/x509"
	"errors"
	"net"
	"strings"
	"testing"
)

func TestOnlyACertificateForTheNameIsServed(t *testing.T) {
	named := func(names ...string) x509.Certificate { return x509.Certificate{DNSNames: names} }
	for _, c := range []struct {
		name  string
		leaf  x509.Certificate
		fault string
	}{
		{"", x509.Certificate{IsCA: true}, ""},
		{"gate.guard.svc", named("gate.guard.svc"), ""},
		{"gate.guard.svc", named("*.guard.svc.cluster.local"), ""},
		{"gate", named("gate.guard.svc"), ""},
		{"10.0.0.9", x509.Certificate{IPAddresses: []net.IP{net.ParseIP("10.0.0.9")}}, ""},
		{"gate.guard.svc", x509.Certificate{IsCA: true, DNSNames: []string{"gate.guard.svc"}}, ""},
		{"gate.guard.svc", x509.Certificate{IsCA: true}, "is a CA"},
		{"gate.guard.svc", named("gate", "gate.other.svc"), `"gate.other.svc"`},
		{"gate", named("gate-metrics.guard.svc"), `"gate-metrics.guard.svc"`},
		{"gate", x509.Certificate{DNSNames: []string{"gate"}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}, "a client's"},
	} {
		err := CheckServing(&c.leaf, c.name)
		if errors.Is(err, ErrWrongCertificate) != (c.fault != "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%q with %q: got %v, want %q", c.name, c.leaf.DNSNames, err, c.fault)
		}
	}
}
