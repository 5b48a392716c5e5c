package config

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

func tlsVersion(p *uint16) scalar {
	versions := map[string]uint16{"1.2": tls.VersionTLS12, "1.3": tls.VersionTLS13}
	v := typed(p, func(s string) (uint16, error) {
		if version, ok := versions[s]; ok {
			return version, nil
		}
		return 0, fmt.Errorf(`(%s) is not known; use "1.2" or "1.3"`, excerpt(s))
	}, func(version uint16) string {
		return strings.TrimPrefix(tls.VersionName(version), "TLS ")
	})
	v.isText, v.shape.Enum = true, []any{"1.2", "1.3", 1.2, 1.3}
	return v
}

// cipherSuite takes the names that kube-apiserver's --tls-cipher-suites does.
func cipherSuite(p *uint16) value {
	secure := suitesByName(tls.CipherSuites())
	v := typed(p, func(s string) (uint16, error) {
		if id, ok := secure[s]; ok {
			return id, nil
		}
		if _, weak := suitesByName(tls.InsecureCipherSuites())[s]; weak {
			return 0, fmt.Errorf("(%s) has known weaknesses; remove it", s)
		}
		return 0, fmt.Errorf("(%s) is not known; use IANA names, like TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", excerpt(s))
	}, tls.CipherSuiteName)
	for _, name := range slices.Sorted(maps.Keys(secure)) {
		v.shape.Enum = append(v.shape.Enum, name)
	}
	return v
}

func suitesByName(suites []*tls.CipherSuite) map[string]uint16 {
	ids := map[string]uint16{}
	for _, suite := range suites {
		ids[suite.Name] = suite.ID
		ids[strings.Replace(suite.Name, "POLY1305_SHA256", "POLY1305", 1)] = suite.ID // as Kubernetes also spells it
	}
	return ids
}

func clientName(p *string) value { return verbatim(p) }

// parseSHA256 never quotes s, which may be the token itself.
func parseSHA256(s string) (string, error) {
	if sum, err := hex.DecodeString(s); err != nil || len(sum) != sha256.Size {
		return "", errors.New(`is not 64 hexadecimal digits; make it with: printf %s "$TOKEN" | sha256sum`)
	}
	return strings.ToLower(s), nil
}

func (d *decoder) validateHandshake(c *Config) {
	const suites, names = "listen.tls.cipherSuites", "listen.tls.clientNames"
	h := c.Listen.TLS
	if !d.sound("listen.tls.certFile", "listen.tls.clientCAFile", "listen.tls.minVersion", suites, names) {
		return
	}
	switch {
	case len(h.CipherSuites) == 0 || slices.Contains(h.CipherSuites, 0): // zero is a name that has been reported
	case c.Listen.TLS.CertFile == "":
		d.report(suites, "has no effect without TLS; add certFile and keyFile")
	case h.MinVersion == tls.VersionTLS13:
		d.report(suites, "has no effect with minVersion 1.3, whose suites are fixed; remove it")
	case c.Listen.HTTP2 && !slices.Contains(h.CipherSuites, tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256) &&
		!slices.Contains(h.CipherSuites, tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256):
		d.report(suites, "lacks a suite that HTTP/2 requires; add TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 or TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, or set listen.http2 to false")
	}
	if len(h.ClientNames) > 0 && c.Listen.TLS.ClientCAFile == "" {
		d.report(names, "proves nothing unless a CA vouches for the name; add clientCAFile")
	}
}

func (d *decoder) validatePeers(c *Config) {
	const address, keyFile = "peers.address", "peers.keyFile"
	switch {
	case !d.sound(address, keyFile, "peers.join"):
	case !d.has(address) && (d.has(keyFile) || len(c.Peers.Join) > 0):
		d.report("peers", "has no address; give this node's own, like 10.0.0.1:9442")
	case !d.has(address):
	case !d.has(keyFile):
		d.report("peers", "has no keyFile, so anyone who reaches the port could plant allows; make one with: head -c 32 /dev/urandom | base64")
	case collide(c.Peers.Address, c.Listen.Address) || collide(c.Peers.Address, c.Admin.Address):
		d.report(address, "has the same port as listen.address or admin.address; give each its own")
	}
}
