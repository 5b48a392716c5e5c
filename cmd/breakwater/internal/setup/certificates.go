package setup

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
)

// addCertificates adds both ends of the mutual TLS between kube-apiserver and
// Breakwater. Whatever is there and still good stays.
func (p *Plan) addCertificates() error {
	ca, err := p.settleCA()
	if err != nil {
		return fmt.Errorf("cannot keep the CA in %s: %w; remove that folder for a new CA, which takes a kube-apiserver restart", p.path("ca"), err)
	}
	root := p.readPair("ca/ca").cert
	if !bytes.Contains(p.readPair("proxy/ca").cert, root) {
		p.replace("proxy/ca.crt", root, everyone)
	}
	serving, err := keepOrIssue(ca, p.readPair("proxy/serving"), "breakwater", x509.ExtKeyUsageServerAuth, p.listen().Addr().AsSlice())
	if err != nil {
		return err
	}
	p.replace("proxy/serving.crt", serving.cert, everyone)
	p.replace("proxy/serving.key", serving.key, proxyOnly)
	for _, w := range p.config.Webhooks {
		kind, name := p.record.Kinds[w.Name], w.Name+".kubeconfig"
		if kind == distro.Admission {
			name = admissionClient
		} else if kind == "" {
			continue
		}
		had := p.clientIn(name)
		client, err := keepOrIssue(ca, pair{had.ClientCertificateData, had.ClientKeyData}, "kube-apiserver", x509.ExtKeyUsageClientAuth)
		if err != nil {
			return err
		}
		// It holds its own keys, so it can be copied to wherever kube-apiserver may read.
		user := &api.AuthInfo{ClientCertificateData: client.cert, ClientKeyData: client.key}
		data, err := encodeKubeconfig("breakwater", &api.Cluster{Server: p.url(w.Path), CertificateAuthorityData: root}, user)
		if kind == distro.Admission {
			data, err = clientcmd.Write(api.Config{AuthInfos: map[string]*api.AuthInfo{p.listen().String(): user}})
		}
		if err != nil {
			return err
		}
		p.add("apiserver/"+name, data, apiServerOnly)
	}
	return nil
}

// url is where kube-apiserver reaches a webhook's path.
func (p *Plan) url(path string) string {
	return "https://" + p.document.get("listen.address") + strings.TrimSuffix(path, "/")
}

// clientIn returns the one user in a kubeconfig of ours, which is empty if there is none.
func (p *Plan) clientIn(name string) *api.AuthInfo {
	text, _ := p.read("apiserver/" + name)
	if kubeconfig, err := clientcmd.Load(text); err == nil {
		for _, user := range kubeconfig.AuthInfos {
			return user
		}
	}
	return api.NewAuthInfo()
}

// readPair leaves nil a half that cannot be read.
func (p *Plan) readPair(name string) pair {
	cert, _ := p.read(name + ".crt")
	key, _ := p.read(name + ".key")
	return pair{cert, key}
}

// settleCA never replaces the key of an earlier run: a running kube-apiserver trusts
// only that one, and Breakwater would take up certificates from a new one at once.
func (p *Plan) settleCA() (tls.Certificate, error) {
	stored := p.readPair("ca/ca")
	if stored.cert != nil || stored.key != nil {
		ca, err := tls.X509KeyPair(stored.cert, stored.key)
		if err != nil || !nearEnd(ca.Leaf) {
			return ca, err
		}
		p.notice("The certificates were renewed. Restart kube-apiserver before %s, when those that it has loaded end. For an admission webhook, also patch its caBundle again.", ca.Leaf.NotAfter.Format(time.DateOnly))
	}
	made, err := newCA(stored.key)
	if err != nil {
		return tls.Certificate{}, err
	}
	p.replace("ca/ca.crt", made.cert, everyone)
	p.replace("ca/ca.key", made.key, rootOnly)
	return tls.X509KeyPair(made.cert, made.key)
}
