package setup

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"time"
)

const (
	// These certificates are trusted only on one node's loopback, and a renewal takes a
	// restart of kube-apiserver: a short life would buy little and end in an outage.
	lifetime = 10 * 365 * 24 * time.Hour
	// renewWithin leaves time for the restart that comes with a yearly upgrade.
	renewWithin = 365 * 24 * time.Hour
	// backdate covers a clock that is behind at boot.
	backdate = 24 * time.Hour
)

// pair is a certificate and its key, in PEM.
type pair struct{ cert, key []byte }

type authority struct {
	pair
	parsed *x509.Certificate
	signer crypto.PrivateKey
}

func nearEnd(cert *x509.Certificate) bool { return time.Until(cert.NotAfter) < renewWithin }

// newCA keeps the key and the name of an old one, if there is one. Each then vouches
// for what the other signs, so kube-apiserver can take up the new files when it suits.
func newCA(old *authority) (*authority, error) {
	now := time.Now()
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "breakwater-ca"},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(lifetime),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign,
	}
	if old == nil {
		made, err := issue(template, nil)
		if err != nil {
			return nil, err
		}
		return parseCA(made)
	}
	template.RawSubject, template.SubjectKeyId = old.parsed.RawSubject, old.parsed.SubjectKeyId
	der, err := x509.CreateCertificate(rand.Reader, template, template, old.parsed.PublicKey, old.signer)
	if err != nil {
		return nil, err
	}
	return parseCA(pair{pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), old.key})
}

// vouches reports whether a pair is ours, far from its end, and good for a host, if one is given.
func (ca *authority) vouches(p pair, host string) bool {
	loaded, err := tls.X509KeyPair(p.cert, p.key)
	return err == nil && !nearEnd(loaded.Leaf) && loaded.Leaf.CheckSignatureFrom(ca.parsed) == nil &&
		(host == "" || loaded.Leaf.VerifyHostname(host) == nil)
}

func parseCA(p pair) (*authority, error) {
	loaded, err := tls.X509KeyPair(p.cert, p.key)
	if err != nil {
		return nil, err
	}
	if !loaded.Leaf.IsCA {
		return nil, errors.New("it is not a CA")
	}
	return &authority{p, loaded.Leaf, loaded.PrivateKey}, nil
}

func (ca *authority) issueServing(ip net.IP) (pair, error) {
	template := ca.leaf("breakwater", x509.ExtKeyUsageServerAuth)
	template.IPAddresses = []net.IP{ip}
	return issue(template, ca)
}

func (ca *authority) issueClient() (pair, error) {
	return issue(ca.leaf("kube-apiserver", x509.ExtKeyUsageClientAuth), ca)
}

// leaf ends when the CA does, so the serving certificate's expiry metric speaks for all three.
func (ca *authority) leaf(name string, usage x509.ExtKeyUsage) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: ca.parsed.NotBefore, NotAfter: ca.parsed.NotAfter,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{usage},
	}
}

// issue makes a key and its certificate, self-signed if ca is nil.
func issue(template *x509.Certificate, ca *authority) (pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return pair{}, err
	}
	if ca == nil {
		ca = &authority{parsed: template, signer: key}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, ca.parsed, key.Public(), ca.signer)
	if err != nil {
		return pair{}, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return pair{}, err
	}
	return pair{
		cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}, nil
}

// onlyCertificates drops any key kept in the same file as a bundle, which anyone may read.
func onlyCertificates(bundle []byte) (certs []byte) {
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certs = append(certs, pem.EncodeToMemory(block)...)
		}
	}
	return certs
}
