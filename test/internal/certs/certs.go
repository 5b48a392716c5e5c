// Package certs issues throwaway certificates for tests. Its inputs are
// constants, so it panics where it could only fail through a bug.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// CA is a private certificate authority.
type CA struct {
	PEM  []byte
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// Pair is a certificate with its key.
type Pair struct {
	CertPEM []byte
	KeyPEM  []byte
}

// Spec describes a certificate. One with no Hosts is for a client.
type Spec struct {
	Name   string
	Groups []string
	Hosts  []string
	// NotAfter defaults to a year from now, and may be in the past.
	NotAfter time.Time
}

const year = 365 * 24 * time.Hour

// NewCA makes an authority that nothing trusts yet.
func NewCA(name string) *CA {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Now().Add(-year),
		NotAfter:              time.Now().Add(10 * year),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return &CA{PEM: encode("CERTIFICATE", der), cert: must(x509.ParseCertificate(der)), key: key}
}

// Pool trusts this authority alone.
func (ca *CA) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.cert)
	return pool
}

// Server issues a serving certificate for loopback.
func (ca *CA) Server() *Pair {
	return ca.Issue(Spec{Name: "server", Hosts: []string{"127.0.0.1", "::1", "localhost"}})
}

// Client issues a client certificate.
func (ca *CA) Client(name string) *Pair {
	return ca.Issue(Spec{Name: name})
}

// Issue signs the certificate that spec describes.
func (ca *CA) Issue(spec Spec) *Pair {
	if spec.NotAfter.IsZero() {
		spec.NotAfter = time.Now().Add(year)
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: spec.Name, Organization: spec.Groups},
		NotBefore:   ca.cert.NotBefore,
		NotAfter:    spec.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	for _, host := range spec.Hosts {
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	return &Pair{
		CertPEM: encode("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, ca.cert, key.Public(), ca.key))),
		KeyPEM:  encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
	}
}

// TLS is the pair as crypto/tls takes it.
func (p *Pair) TLS() tls.Certificate {
	return must(tls.X509KeyPair(p.CertPEM, p.KeyPEM))
}

// ClientConfig trusts this authority and presents client, which may be nil.
func (ca *CA) ClientConfig(client *Pair) *tls.Config {
	config := &tls.Config{RootCAs: ca.Pool(), MinVersion: tls.VersionTLS12}
	if client != nil {
		config.Certificates = []tls.Certificate{client.TLS()}
	}
	return config
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
