package setup

import (
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"slices"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	// renewWithin leaves time for the restart of kube-apiserver that comes with a yearly upgrade.
	renewWithin = 365 * 24 * time.Hour
	// backdate covers a clock that is behind at boot.
	backdate = 24 * time.Hour
)

// pair is a certificate and its key, in PEM.
type pair struct{ cert, key []byte }

func nearEnd(cert *x509.Certificate) bool { return time.Until(cert.NotAfter) < renewWithin }

// certify makes a certificate for a key, or for a new one if that is nil.
func certify(key []byte, sign func(crypto.Signer) (*x509.Certificate, error)) (made pair, err error) {
	if key == nil {
		if key, err = keyutil.MakeEllipticPrivateKeyPEM(); err != nil {
			return made, err
		}
	}
	parsed, err := keyutil.ParsePrivateKeyPEM(key)
	if err != nil {
		return made, err
	}
	cert, err := sign(parsed.(crypto.Signer))
	if err != nil {
		return made, err
	}
	text, err := certutil.EncodeCertificates(cert)
	return pair{text, key}, err
}

// newCA lasts ten years: it is trusted only on one node's loopback, so a short life would
// buy little and end in an outage. Two with one key each vouch for what the other signs,
// so after a renewal kube-apiserver can take up the new files when it suits.
func newCA(key []byte) (pair, error) {
	return certify(key, func(key crypto.Signer) (*x509.Certificate, error) {
		return certutil.NewSelfSignedCACert(certutil.Config{CommonName: "breakwater-ca", NotBefore: time.Now().Add(-backdate)}, key)
	})
}

// keepOrIssue returns have if the CA signed it for these addresses and it is far from its end.
// A new one ends when the CA does, so the serving certificate's expiry metric speaks for all.
func keepOrIssue(ca tls.Certificate, have pair, name string, usage x509.ExtKeyUsage, addresses ...net.IP) (pair, error) {
	loaded, err := tls.X509KeyPair(have.cert, have.key)
	if err == nil && !nearEnd(loaded.Leaf) && loaded.Leaf.CheckSignatureFrom(ca.Leaf) == nil && slices.EqualFunc(loaded.Leaf.IPAddresses, addresses, net.IP.Equal) {
		return have, nil
	}
	return certify(nil, func(key crypto.Signer) (*x509.Certificate, error) {
		der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, IPAddresses: addresses,
			NotBefore: ca.Leaf.NotBefore, NotAfter: ca.Leaf.NotAfter,
			BasicConstraintsValid: true,
			KeyUsage:              x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{usage},
		}, ca.Leaf, key.Public(), ca.PrivateKey)
		return &x509.Certificate{Raw: der}, err
	})
}

// onlyCertificates drops any key kept in the same file as a bundle, which anyone may read.
func onlyCertificates(bundle []byte) ([]byte, error) {
	if len(bundle) == 0 {
		return nil, nil
	}
	certs, err := certutil.ParseCertsPEM(bundle)
	if err != nil {
		return nil, fmt.Errorf("the webhook's CA: %w", err)
	}
	return certutil.EncodeCertificates(certs...)
}
