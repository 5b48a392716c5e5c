package doctor

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/status/health"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// proxyFor applies the proxy variables as client-go does, and returns the host of the
// proxy that a URL is reached through, or "". Loopback is never proxied.
func proxyFor(target *url.URL, getenv func(string) string) string {
	either := func(name string) string { return cmp.Or(getenv(name), getenv(strings.ToLower(name))) }
	variables := httpproxy.Config{HTTPProxy: either("HTTP_PROXY"), HTTPSProxy: either("HTTPS_PROXY"), NoProxy: either("NO_PROXY")}
	if through, err := variables.ProxyFunc()(target); err == nil && through != nil {
		return through.Host // The rest may hold a password.
	}
	return ""
}

func (x exam) apiEnv(name string) string { return x.api.Env[name] }

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// leadsHere adds what only this host knows to what the config alone can tell. A sidecar is
// reached through a Service: it listens on every address, and is meant for the name that is called.
func (x exam) leadsHere(w apiserver.Webhook, target *url.URL) bool {
	listen := x.cfg.Listen
	host, port, _ := net.SplitHostPort(listen.Address)
	switch {
	case listen.Receives(target) || !config.IsWildcard(host):
		return listen.Receives(target)
	case w.ByService():
		return listen.TLS.ServerName == target.Hostname() || x.listener != nil && x.listener.Certificates[0].Leaf.VerifyHostname(target.Hostname()) == nil
	}
	own, _ := net.InterfaceAddrs() // with none, the answer is no
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && config.Listen{Address: net.JoinHostPort(network.IP.String(), port)}.Receives(target)
	})
}

// examineDetours finds what would take kube-apiserver's calls somewhere else first.
func (x exam) examineDetours(w apiserver.Webhook, k *upstream.Kubeconfig) {
	host := k.URL.Hostname()
	if pod := x.api.Pod; pod != nil && !pod.HostNetwork && isLoopback(host) {
		x.add(Warn, "kubeconfig", "the pod is not on the host's network, so "+host+" is its own loopback", "set hostNetwork, unless Breakwater runs in that pod")
	}
	if k.Cluster.ProxyURL != "" && isLoopback(host) {
		x.add(Fail, "proxy", w.Source+" has a proxy-url, so its reviews go to that host's loopback", "remove it")
	} else if k.Cluster.ProxyURL != "" {
		x.add(Warn, "proxy", w.Source+" has a proxy-url, so its reviews do not come straight to Breakwater", "remove it")
	} else if through := proxyFor(k.URL, x.apiEnv); through != "" {
		x.add(Fail, "proxy", fmt.Sprintf("its proxy variables send these reviews to %s and not straight to Breakwater", through), "add "+host+" to its NO_PROXY")
	}
	if w.ByService() { // A tunnel into the cluster is meant for those.
		return
	}
	egress, err := apiserver.Decode[struct {
		EgressSelections []struct {
			Name       string
			Connection struct{ ProxyProtocol string }
		}
	}](x.api, x.api.Flags["egress-selector-config-file"], "EgressSelectorConfiguration")
	x.fail("proxy", err)
	for _, selection := range egress.EgressSelections {
		if name := strings.ToLower(selection.Name); (name == "controlplane" || name == "master") && selection.Connection.ProxyProtocol != "Direct" {
			x.add(Warn, "proxy", "its egress selector sends webhook calls through a tunnel, whose far end may not reach "+k.URL.Host, "make the controlplane selection Direct")
		}
	}
}

// examineServing judges our certificate by itself. server.Check has held it to
// listen.tls.serverName, and examineTrust holds it to each name that a caller uses.
func (x exam) examineServing(leaf *x509.Certificate) {
	x.examineExpiry("the serving certificate", leaf)
	host, _, _ := net.SplitHostPort(x.cfg.Listen.Address)
	known := x.cfg.Listen.TLS.ServerName != "" || x.APIServer != "" || len(x.WebhookConfigs) > 0 || leaf.VerifyHostname(host) == nil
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
func (x exam) examineTrust(w apiserver.Webhook, k *upstream.Kubeconfig) {
	secure, listensSecurely := k.URL.Scheme == "https", x.cfg.Listen.TLS.CertFile != ""
	options := x509.VerifyOptions{DNSName: cmp.Or(k.Cluster.TLSServerName, k.URL.Hostname())}
	if len(k.Cluster.CertificateAuthorityData) > 0 {
		options.Roots = x509.NewCertPool()
		options.Roots.AppendCertsFromPEM(k.Cluster.CertificateAuthorityData)
	}
	switch {
	case secure && !listensSecurely:
		x.add(Fail, "tls", "the kubeconfig says https, but the listener has no certificate", "set listen.tls, or use http")
	case !secure && listensSecurely:
		x.add(Fail, "tls", "the kubeconfig says http, but the listener speaks TLS", "use https")
	case !secure && cmp.Or(k.User.Token, k.User.TokenFile, k.User.Username, k.User.ClientCertificate, string(k.User.ClientCertificateData)) != "":
		x.add(Warn, "tls", "over http, kube-apiserver silently drops the kubeconfig's credentials", "set listen.tls and use https, or give the credentials to the upstream")
	case x.listener == nil:
	case k.Cluster.InsecureSkipTLSVerify:
		x.add(Warn, "tls", "the kubeconfig does not verify our certificate, so whoever takes the port can forge an allow", "give it a certificate-authority")
	default:
		if err := verify(x.listener.Certificates[0], options); err != nil {
			x.add(Fail, "tls", "kube-apiserver would reject our certificate: "+err.Error(), "the certificate-authority or caBundle of "+w.Source+" must hold the CA of listen.tls.certFile on every node")
		} else {
			x.ok("tls", "it trusts our certificate for %s", options.DNSName)
		}
	}
	if secure && x.listener != nil && x.listener.ClientCAs != nil {
		x.examineClientCertificate(w, k)
	}
}

func (x exam) examineClientCertificate(w apiserver.Webhook, k *upstream.Kubeconfig) {
	remedy := "give the kubeconfig's user a current certificate that listen.tls.clientCAFile and listen.tls.clientNames admit"
	if w.Registration != nil {
		remedy = "its admission config must name a kubeconfig with a user called " + k.URL.Host + "; init --kind admission writes both"
	}
	pair, err := tls.X509KeyPair(k.User.ClientCertificateData, k.User.ClientKeyData)
	if len(k.User.ClientCertificateData) == 0 {
		err = errors.New("it has none")
	} else if err == nil {
		err = cmp.Or(
			verify(pair, x509.VerifyOptions{Roots: x.listener.ClientCAs, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}),
			x.listener.VerifyConnection(tls.ConnectionState{PeerCertificates: []*x509.Certificate{pair.Leaf}}))
	}
	switch {
	case x.api.File == "":
		x.add(Fail, "tls", "we ask for a client certificate, and kube-apiserver's could not be checked", "pass its flags too, with --apiserver-manifest")
	case len(k.User.ClientCertificateData) == 0 && k.User.Exec != nil:
		x.add(Warn, "tls", "its client certificate comes from a plugin, which was not run", "breakwater status shows failed handshakes")
	case err != nil:
		x.add(Fail, "tls", "we would reject kube-apiserver's client certificate: "+err.Error(), remedy)
	default:
		x.examineExpiry("its client certificate, which we trust,", pair.Leaf)
	}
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

func (x exam) examineExpiry(what string, certificate *x509.Certificate) {
	if certificate == nil {
		return
	}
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
