package setup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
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
	if trusted, _ := p.read("proxy/ca.crt"); !bytes.Contains(trusted, ca.cert) {
		p.replace("proxy/ca.crt", ca.cert, everyone)
	}
	ip := net.IP(p.listen().Addr().AsSlice())
	if serving, _ := p.readPair("proxy/serving"); !ca.vouches(serving, ip.String()) {
		serving, err := ca.issueServing(ip)
		if err != nil {
			return err
		}
		p.replace("proxy/serving.crt", serving.cert, everyone)
		p.replace("proxy/serving.key", serving.key, proxyOnly)
	}
	done := map[string]bool{}
	for _, w := range p.config.Webhooks {
		kind, name := p.record.Kinds[w.Name], w.Name+".kubeconfig"
		if kind == distro.Admission {
			name = admissionClient
		}
		if kind == "" || done[name] {
			continue
		}
		done[name] = true
		// It holds its own keys, so it can be copied to wherever kube-apiserver may read.
		user := p.clientIn(name)
		if !ca.vouches(pair{user.ClientCertificateData, user.ClientKeyData}, "") {
			client, err := ca.issueClient()
			if err != nil {
				return err
			}
			user = &api.AuthInfo{ClientCertificateData: client.cert, ClientKeyData: client.key}
		}
		data, err := encodeKubeconfig("breakwater", &api.Cluster{Server: p.url(w.Path), CertificateAuthorityData: ca.cert}, user)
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
	return "https://" + p.listen().String() + strings.TrimSuffix(path, "/")
}

// clientIn returns the credentials in a kubeconfig of ours, which are empty if it has none.
func (p *Plan) clientIn(name string) *api.AuthInfo {
	text, _ := p.read("apiserver/" + name)
	if kubeconfig, err := clientcmd.Load(text); err == nil {
		for _, name := range []string{"kube-apiserver", p.listen().String()} {
			if user := kubeconfig.AuthInfos[name]; user != nil {
				return user
			}
		}
	}
	return api.NewAuthInfo()
}

func (p *Plan) readPair(name string) (pair, error) {
	cert, certErr := os.ReadFile(p.path(name + ".crt"))
	key, keyErr := os.ReadFile(p.path(name + ".key"))
	return pair{cert, key}, errors.Join(certErr, keyErr)
}

// settleCA never replaces the key of an earlier run: a running kube-apiserver trusts
// only that one, and Breakwater would take up certificates from a new one at once.
func (p *Plan) settleCA() (*authority, error) {
	stored, err := p.readPair("ca/ca")
	var ca *authority
	if err == nil {
		ca, err = parseCA(stored)
	}
	if err != nil && (stored.cert != nil || stored.key != nil || !errors.Is(err, fs.ErrNotExist)) {
		return nil, err
	}
	if ca != nil && !nearEnd(ca.parsed) {
		return ca, nil
	}
	if ca != nil {
		p.notice("The certificates were renewed. Restart kube-apiserver before %s, when those that it has loaded end. For an admission webhook, also patch its caBundle again.", ca.parsed.NotAfter.Format(time.DateOnly))
	}
	if ca, err = newCA(ca); err != nil {
		return nil, err
	}
	p.replace("ca/ca.crt", ca.cert, everyone)
	p.replace("ca/ca.key", ca.key, rootOnly)
	return ca, nil
}
