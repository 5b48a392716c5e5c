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
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"
)

const (
	// These certificates are trusted only on one node's loopback, and nothing
	// renews them: a short life would buy little and end in an outage.
	lifetime = 10 * 365 * 24 * time.Hour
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

// loadOrMakeCA keeps the CA of an earlier run when told to. A running
// kube-apiserver trusts only that one, and Breakwater would pick up
// certificates from a new one at once.
func loadOrMakeCA(certFile, keyFile string, keep bool) (*authority, error) {
	cert, certErr := os.ReadFile(certFile)
	key, keyErr := os.ReadFile(keyFile)
	if !keep || errors.Is(certErr, fs.ErrNotExist) && errors.Is(keyErr, fs.ErrNotExist) {
		now := time.Now()
		made, err := issue(&x509.Certificate{
			Subject:   pkix.Name{CommonName: "breakwater-ca"},
			NotBefore: now.Add(-backdate), NotAfter: now.Add(lifetime),
			IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
			KeyUsage: x509.KeyUsageCertSign,
		}, nil)
		if err != nil {
			return nil, err
		}
		return parseCA(made)
	}
	ca, err := parseCA(pair{cert, key})
	if err != nil {
		if readErr := errors.Join(certErr, keyErr); readErr != nil {
			err = readErr
		}
		return nil, fmt.Errorf("cannot keep the CA in %s: %w; remove that folder for a new CA, which takes a kube-apiserver restart", filepath.Dir(certFile), err)
	}
	return ca, nil
}

func parseCA(p pair) (*authority, error) {
	loaded, err := tls.X509KeyPair(p.cert, p.key)
	if err != nil {
		return nil, err
	}
	if !loaded.Leaf.IsCA || time.Now().After(loaded.Leaf.NotAfter) {
		return nil, errors.New("it has expired, or is not a CA")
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

// onlyCertificates drops any key kept in the same file as a bundle that is bound for a ConfigMap.
func onlyCertificates(bundle []byte) (certs []byte) {
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certs = append(certs, pem.EncodeToMemory(block)...)
		}
	}
	return certs
}
