package doctor

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/breakwater/breakwater/config"
)

// endpoint is where one of kube-apiserver's clients points, with its files read.
type endpoint struct {
	// url has no credentials or query.
	url     *url.URL
	cluster *api.Cluster
	user    *api.AuthInfo
	// admission is set when it comes from a webhook configuration, and service if
	// that names a Service. Without kube-apiserver's flags, its user is unknown.
	admission, service, unknownUser bool
}

func (p *process) readKubeconfig(file string) (raw *api.Config, err error) {
	err = p.readYAML(file, "kubeconfig", func(data []byte) (err error) {
		raw, err = clientcmd.Load(data)
		return err
	})
	return raw, err
}

func (p *process) readEndpoint(kubeconfig string) (*endpoint, error) {
	raw, err := p.readKubeconfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	// With no current context, client-go takes the cluster and user that have no name.
	current := cmp.Or(raw.Contexts[raw.CurrentContext], api.NewContext())
	e := &endpoint{cluster: raw.Clusters[current.Cluster], user: cmp.Or(raw.AuthInfos[current.AuthInfo], api.NewAuthInfo())}
	if e.cluster == nil || e.cluster.Server == "" {
		return nil, fmt.Errorf("%s has no current-context whose cluster names a server", kubeconfig)
	}
	server, _, err := rest.DefaultServerUrlFor(&rest.Config{Host: e.cluster.Server})
	if err != nil {
		return nil, fmt.Errorf("the server in %s is not a URL", kubeconfig)
	}
	e.url = &url.URL{Scheme: server.Scheme, Host: server.Host, Path: path.Join("/", server.Path)}
	return e, p.inlineFiles(e, kubeconfig)
}

func (p *process) inlineFiles(e *endpoint, kubeconfig string) error {
	inline := func(name string, into *[]byte) (err error) {
		if name != "" {
			*into, err = p.readFile(beside(kubeconfig, name))
		}
		return err
	}
	token := []byte(e.user.Token)
	err := cmp.Or(
		inline(e.cluster.CertificateAuthority, &e.cluster.CertificateAuthorityData),
		inline(e.user.ClientCertificate, &e.user.ClientCertificateData),
		inline(e.user.ClientKey, &e.user.ClientKeyData),
		inline(e.user.TokenFile, &token),
	)
	e.user.Token = strings.TrimSpace(string(token))
	return err
}

// authorization is the header that kube-apiserver sends, which over http is none.
func (e *endpoint) authorization() credential {
	var header string
	switch {
	case e.url.Scheme != "https":
	case e.user.Token != "":
		header = "Bearer " + e.user.Token
	case e.user.Username != "":
		header = "Basic " + base64.StdEncoding.EncodeToString([]byte(e.user.Username+":"+e.user.Password))
	}
	return credential{&header}
}

// examineTrust plays both sides of the handshake from the files, so that a
// mistake is found before kube-apiserver is restarted on it.
func (e *endpoint) examineTrust(cfg *config.Config, r reporter) {
	listen, trustRemedy := cfg.Listen.TLS, "check the kubeconfig's certificate-authority against listen.tls.certFile"
	if e.admission {
		trustRemedy = "the webhook's caBundle must hold the CA of Breakwater on every control-plane node"
	}
	switch secure := e.url.Scheme == "https"; {
	case secure && listen.CertFile == "":
		r.add(Fail, "tls", "the kubeconfig says https, but the listener has no certificate", "set listen.tls, or use http")
		return
	case !secure && listen.CertFile != "":
		r.add(Fail, "tls", "the kubeconfig says http, but the listener speaks TLS", "use https")
		return
	case !secure && (e.user.Token != "" || e.user.Username != "" || len(e.user.ClientCertificateData) > 0):
		r.add(Warn, "tls", "over http, kube-apiserver silently drops the kubeconfig's credentials", "set listen.tls and use https, or give the credentials to the upstream")
		return
	case !secure:
		return
	}
	if serving, err := tls.LoadX509KeyPair(listen.CertFile, listen.KeyFile); err == nil {
		name := cmp.Or(e.cluster.TLSServerName, e.url.Hostname())
		if e.cluster.InsecureSkipTLSVerify {
			r.add(Warn, "tls", "the kubeconfig does not verify our certificate, so whoever takes the port can forge an allow", "give it a certificate-authority")
		} else if err := verify(serving, e.cluster.CertificateAuthorityData, name, x509.ExtKeyUsageServerAuth); err != nil {
			r.add(Fail, "tls", "kube-apiserver would reject our certificate: "+err.Error(), trustRemedy)
		} else {
			r.ok("tls", "it trusts our certificate for %s", name)
		}
	}
	if clientCA, err := os.ReadFile(listen.ClientCAFile); err == nil {
		e.examineClientCertificate(clientCA, cfg.Listen.TLS.ClientNames, r)
	}
}

func (e *endpoint) examineClientCertificate(clientCA []byte, names []string, r reporter) {
	remedy := "give the kubeconfig's user a certificate signed by listen.tls.clientCAFile"
	if e.unknownUser {
		r.add(Note, "tls", "its client certificate was not checked", "pass its flags too, with --apiserver-manifest")
		return
	}
	if e.admission {
		remedy = "its admission config must name a kubeconfig with a user called " + e.url.Host + "; init --kind admission writes both"
	}
	pair, err := tls.X509KeyPair(e.user.ClientCertificateData, e.user.ClientKeyData)
	if len(e.user.ClientCertificateData) == 0 {
		if e.user.Exec != nil {
			r.add(Note, "tls", "its client certificate comes from a plugin, which was not run", "")
			return
		}
		err = errors.New("it has none")
	}
	if err == nil {
		err = verify(pair, clientCA, "", x509.ExtKeyUsageClientAuth)
	}
	if err != nil {
		r.add(Fail, "tls", "we would reject kube-apiserver's client certificate: "+err.Error(), remedy)
		return
	}
	own := append([]string{pair.Leaf.Subject.CommonName}, pair.Leaf.DNSNames...)
	for _, uri := range pair.Leaf.URIs {
		own = append(own, uri.String())
	}
	if len(names) > 0 && !slices.ContainsFunc(own, func(name string) bool { return slices.Contains(names, name) }) {
		r.add(Fail, "tls", fmt.Sprintf("we would reject kube-apiserver's client certificate, which is for %q", own), "add one of those to listen.tls.clientNames")
		return
	}
	examineExpiry("its client certificate, which we trust,", pair.Leaf, r)
}

// verify uses the system's roots when rootsPEM is empty.
func verify(pair tls.Certificate, rootsPEM []byte, name string, usage x509.ExtKeyUsage) error {
	options := x509.VerifyOptions{DNSName: name, KeyUsages: []x509.ExtKeyUsage{usage}, Intermediates: x509.NewCertPool()}
	if len(rootsPEM) > 0 {
		options.Roots = x509.NewCertPool()
		options.Roots.AppendCertsFromPEM(rootsPEM)
	}
	for _, der := range pair.Certificate[1:] {
		certificate, err := x509.ParseCertificate(der)
		if err != nil {
			return err
		}
		options.Intermediates.AddCert(certificate)
	}
	_, err := pair.Leaf.Verify(options)
	return err
}
