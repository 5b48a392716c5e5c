package setup

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
)

const (
	// lifetime is long: the CA is trusted only on one node's loopback, so a short one would
	// buy little and end in an outage.
	lifetime = 10 * renewWithin
	// renewWithin leaves time for the restart of kube-apiserver that comes with a yearly upgrade.
	renewWithin = 365 * 24 * time.Hour
	// backdate covers a clock that is behind at boot.
	backdate = 24 * time.Hour
)

// pair is a certificate and its key, in PEM.
type pair struct{ cert, key []byte }

// addCertificates adds both ends of the mutual TLS between kube-apiserver and
// Breakwater. Whatever is there and still good stays.
func (p *Plan) addCertificates() error {
	ca, err := p.settleCA()
	if err != nil {
		return fmt.Errorf("cannot keep the CA in %s: %w; remove that folder for a new CA, which takes a kube-apiserver restart", p.path("ca"), err)
	}
	root, listen := p.read("ca/ca.crt"), addrPort(p.Config.Listen.Address)
	if !bytes.Contains(p.read("proxy/ca.crt"), root) {
		p.replace("proxy/ca.crt", root, everyone)
	}
	serving := pair{p.read("proxy/serving.crt"), p.read("proxy/serving.key")}
	serving = p.keepOrIssue(ca, serving, "breakwater", x509.ExtKeyUsageServerAuth, listen.Addr().AsSlice())
	p.replace("proxy/serving.crt", serving.cert, everyone)
	p.replace("proxy/serving.key", serving.key, proxyOnly)
	// A kubeconfig holds its own keys, so it can be copied to wherever kube-apiserver may read.
	client := func(name string) *api.AuthInfo {
		had := p.clientIn(name)
		own := p.keepOrIssue(ca, pair{had.ClientCertificateData, had.ClientKeyData}, "kube-apiserver", x509.ExtKeyUsageClientAuth)
		return &api.AuthInfo{ClientCertificateData: own.cert, ClientKeyData: own.key}
	}
	for _, w := range p.Config.Webhooks {
		if kind, name := p.Kinds[w.Name], w.Name+".kubeconfig"; kind == apiserver.Admission {
			users := map[string]*api.AuthInfo{listen.String(): client(admissionClient)}
			p.add(apiServerDir+admissionClient, p.encoded(clientcmd.Write(api.Config{AuthInfos: users})), apiServerOnly)
		} else if kind != "" {
			cluster := &api.Cluster{Server: urlOf(p.Config.Listen.Address, w.Path), CertificateAuthorityData: root}
			p.add(apiServerDir+name, p.encoded(apiserver.EncodeKubeconfig("breakwater", cluster, client(name))), apiServerOnly)
		}
	}
	return nil
}

// urlOf is where kube-apiserver reaches a webhook's path.
func urlOf(listen, path string) string { return "https://" + listen + strings.TrimSuffix(path, "/") }

// clientIn returns the one user in a kubeconfig of ours, which is empty if there is none.
func (p *Plan) clientIn(name string) *api.AuthInfo {
	if kubeconfig, err := clientcmd.Load(p.read(apiServerDir + name)); err == nil {
		for _, user := range kubeconfig.AuthInfos {
			return user
		}
	}
	return api.NewAuthInfo()
}

// settleCA never replaces the key of an earlier run: a running kube-apiserver trusts only
// that one. Two CAs with one key each vouch for what the other signs, so after a renewal
// kube-apiserver can take up the new files when it suits.
func (p *Plan) settleCA() (tls.Certificate, error) {
	cert, key := p.read("ca/ca.crt"), p.read("ca/ca.key")
	if cert == nil && key == nil {
		key = p.encoded(keyutil.MakeEllipticPrivateKeyPEM())
	} else if ca, err := tls.X509KeyPair(cert, key); err != nil || !nearEnd(ca.Leaf) {
		return ca, err
	} else {
		p.notice("The certificates were renewed. Restart kube-apiserver before %s, when those that it has loaded end. For an admission webhook, also patch its caBundle again.", ca.Leaf.NotAfter.Format(time.DateOnly))
	}
	cert = p.encoded(certify(&x509.Certificate{
		Subject: pkix.Name{CommonName: "breakwater-ca"}, NotBefore: time.Now().Add(-backdate), NotAfter: time.Now().Add(lifetime),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
	}, key, nil))
	p.replace("ca/ca.crt", cert, everyone)
	p.replace("ca/ca.key", key, rootOnly)
	return tls.X509KeyPair(cert, key)
}

func nearEnd(cert *x509.Certificate) bool { return time.Until(cert.NotAfter) < renewWithin }

// keepOrIssue returns have if the CA signed it for these addresses and it is far from its end.
// A new one ends when the CA does, so the serving certificate's expiry metric speaks for all.
func (p *Plan) keepOrIssue(ca tls.Certificate, have pair, name string, usage x509.ExtKeyUsage, addresses ...net.IP) pair {
	loaded, err := tls.X509KeyPair(have.cert, have.key)
	if err == nil && !nearEnd(loaded.Leaf) && loaded.Leaf.CheckSignatureFrom(ca.Leaf) == nil && slices.EqualFunc(loaded.Leaf.IPAddresses, addresses, net.IP.Equal) {
		return have
	}
	key := p.encoded(keyutil.MakeEllipticPrivateKeyPEM())
	cert := p.encoded(certify(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: addresses, NotBefore: ca.Leaf.NotBefore, NotAfter: ca.Leaf.NotAfter,
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{usage},
	}, key, &ca))
	return pair{cert, key}
}

// certify makes a certificate for a key. With no CA, that key signs it.
func certify(template *x509.Certificate, key []byte, ca *tls.Certificate) ([]byte, error) {
	parsed, err := keyutil.ParsePrivateKeyPEM(key)
	if err != nil {
		return nil, err
	}
	if ca == nil {
		ca = &tls.Certificate{Leaf: template, PrivateKey: parsed}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, parsed.(crypto.Signer).Public(), ca.PrivateKey)
	if err != nil {
		return nil, err
	}
	return certutil.EncodeCertificates(&x509.Certificate{Raw: der})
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
