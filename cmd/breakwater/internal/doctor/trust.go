package doctor

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"time"

	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/proxy/status/health"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// examineServing judges our certificate by itself. server.Check has held it to
// listen.tls.serverName, and examineTrust holds it to each name that a caller uses.
func (x exam) examineServing(leaf *x509.Certificate) {
	x.examineExpiry("the serving certificate", leaf)
	host, _, _ := net.SplitHostPort(x.cfg.Listen.Address)
	known := x.cfg.Listen.TLS.ServerName != "" || x.APIServer != "" || x.Patches != "" || len(x.WebhookConfigs) > 0 || leaf.VerifyHostname(host) == nil
	const settle = "set listen.tls.serverName to the name that callers use, or pass --apiserver-manifest or --webhook-config"
	switch {
	case len(leaf.DNSNames)+len(leaf.IPAddresses) == 0:
		what := map[bool]string{true: "is a CA's, and names no host", false: "names no host"}[leaf.IsCA]
		x.add(Fail, "tls", "the serving certificate "+what+", so no caller would accept it", "put a certificate for the name that callers use in listen.tls.certFile")
	case !known && leaf.IsCA:
		x.add(Fail, "tls", fmt.Sprintf("the serving certificate is a CA's, for %v %v, and the name that callers use is not known", leaf.DNSNames, leaf.IPAddresses), settle)
	case !known:
		x.add(Warn, "tls", fmt.Sprintf("the serving certificate is for %v %v, and the name that callers use is not known", leaf.DNSNames, leaf.IPAddresses), settle)
	}
}

// examineTrust plays both sides of the handshake from the files, so that a
// mistake is found before kube-apiserver is restarted on it.
func (x exam) examineTrust(e endpoint) {
	secure, listensSecurely := e.URL.Scheme == "https", x.cfg.Listen.TLS.CertFile != ""
	switch {
	case secure && !listensSecurely:
		x.add(Fail, "tls", "the kubeconfig says https, but the listener has no certificate", "set listen.tls, or use http")
	case !secure && listensSecurely:
		x.add(Fail, "tls", "the kubeconfig says http, but the listener speaks TLS", "use https")
	case !secure && cmp.Or(e.User.Token, e.User.TokenFile, e.User.Username, e.User.ClientCertificate, string(e.User.ClientCertificateData)) != "":
		x.add(Warn, "tls", "over http, kube-apiserver silently drops the kubeconfig's credentials", "set listen.tls and use https, or give the credentials to the upstream")
	case x.listener != nil:
		x.examineServerTrust(e)
		x.examineClientCertificate(e)
	}
}

func (x exam) examineServerTrust(e endpoint) {
	remedy := "check the kubeconfig's certificate-authority against listen.tls.certFile"
	if e.registration != nil {
		remedy = "the webhook's caBundle must hold the CA of Breakwater on every control-plane node"
	}
	options := x509.VerifyOptions{DNSName: cmp.Or(e.Cluster.TLSServerName, e.URL.Hostname())}
	if len(e.Cluster.CertificateAuthorityData) > 0 {
		options.Roots = x509.NewCertPool()
		options.Roots.AppendCertsFromPEM(e.Cluster.CertificateAuthorityData)
	}
	switch err := verify(x.listener.Certificates[0], options); {
	case e.Cluster.InsecureSkipTLSVerify:
		x.add(Warn, "tls", "the kubeconfig does not verify our certificate, so whoever takes the port can forge an allow", "give it a certificate-authority")
	case err != nil:
		x.add(Fail, "tls", "kube-apiserver would reject our certificate: "+err.Error(), remedy)
	default:
		x.ok("tls", "it trusts our certificate for %s", options.DNSName)
	}
}

func (x exam) examineClientCertificate(e endpoint) {
	if x.listener == nil || x.listener.ClientCAs == nil {
		return
	}
	remedy := "give the kubeconfig's user a current certificate signed by listen.tls.clientCAFile"
	if e.registration != nil {
		remedy = "its admission config must name a kubeconfig with a user called " + e.URL.Host + "; init --kind admission writes both"
	}
	pair, err := tls.X509KeyPair(e.User.ClientCertificateData, e.User.ClientKeyData)
	switch {
	case x.api.File == "":
		x.add(Fail, "tls", "we ask for a client certificate, and kube-apiserver's could not be checked", "pass its flags too, with --apiserver-manifest")
		return
	case len(e.User.ClientCertificateData) == 0 && e.User.Exec != nil:
		x.add(Warn, "tls", "its client certificate comes from a plugin, which was not run", "breakwater status shows failed handshakes")
		return
	case len(e.User.ClientCertificateData) == 0:
		err = errors.New("it has none")
	case err == nil:
		err = verify(pair, x509.VerifyOptions{Roots: x.listener.ClientCAs, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	}
	if err == nil && x.listener.VerifyConnection != nil {
		err, remedy = x.listener.VerifyConnection(tls.ConnectionState{PeerCertificates: []*x509.Certificate{pair.Leaf}}), fmt.Sprintf("add %q to listen.tls.clientNames", pair.Leaf.Subject.CommonName)
	}
	if err != nil {
		x.add(Fail, "tls", "we would reject kube-apiserver's client certificate: "+err.Error(), remedy)
		return
	}
	x.examineExpiry("its client certificate, which we trust,", pair.Leaf)
}

func verify(pair tls.Certificate, options x509.VerifyOptions) error {
	chain, err := x509.ParseCertificates(bytes.Join(pair.Certificate, nil))
	if err != nil {
		return err
	}
	options.Intermediates = x509.NewCertPool()
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	_, err = chain[0].Verify(options)
	return err
}

// examineIssued watches the client certificates that init made for kube-apiserver,
// for when its flags were not given and so do not lead to them.
func (x exam) examineIssued() {
	files, _ := filepath.Glob(filepath.Join(filepath.Dir(filepath.Dir(x.cfg.File)), "apiserver", "*")) // An odd name has none.
	for _, file := range files {
		text, _ := userfile.Read(file, userfile.Document) // What is no kubeconfig has no users.
		raw, _ := upstream.DecodeKubeconfig(text)
		for _, user := range cmp.Or(raw, api.NewConfig()).AuthInfos {
			if pair, err := tls.X509KeyPair(user.ClientCertificateData, user.ClientKeyData); err == nil {
				x.examineExpiry("kube-apiserver's client certificate in "+file, pair.Leaf)
			}
		}
	}
}

func (x exam) examineExpiry(what string, certificate *x509.Certificate) {
	until := certificate.NotAfter.UTC().Format(time.RFC3339)
	switch now := time.Now(); {
	case now.After(certificate.NotAfter):
		x.add(Fail, "expiry", fmt.Sprintf("%s expired at %s", what, until), "replace it")
	case now.Before(certificate.NotBefore):
		x.add(Fail, "expiry", fmt.Sprintf("%s is not valid before %s", what, certificate.NotBefore.UTC().Format(time.RFC3339)), "check this host's clock")
	case health.ExpiresSoon(certificate, now):
		x.add(Warn, "expiry", fmt.Sprintf("%s expires at %s", what, until), "renew it before then")
	default:
		x.ok("expiry", "%s is valid until %s", what, until)
	}
}
