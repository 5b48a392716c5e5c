package setup

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// copyName names one of a webhook's files in proxy/.
func copyName(webhook, role string) string {
	if webhook == firstName || webhook == "" {
		return role
	}
	return webhook + "." + role
}

// namedFile is a key of the config that names a file to read, and what a copy of that is called.
type namedFile struct {
	in        mapping
	key, copy string
}

func (p *Plan) namedFiles() []namedFile {
	all := []namedFile{{p.document.mapping, "peers.keyFile", "peers.key"}}
	for i, entry := range p.document.items("webhooks") {
		name := entry.get("name")
		if name == "" && i > 0 {
			name = fmt.Sprint("webhook.", i)
		}
		for key, role := range map[string]string{
			"upstream.kubeconfig": "upstream.kubeconfig", "upstream.tls.caFile": "upstream-ca.crt",
			"upstream.tls.certFile": "upstream-client.crt", "upstream.tls.keyFile": "upstream-client.key",
			"canary.tokenFile": "canary.token", "callback.tokenFile": "callback.token",
		} {
			all = append(all, namedFile{entry, key, copyName(filepath.Base("./"+cmp.Or(name, firstName)), role)})
		}
	}
	return all
}

// claimOriginals points the config at a copy of each file that it names outside
// proxy/. A relative name is looked for beside the config, and then in proxy/.
func (p *Plan) claimOriginals() error {
	for _, named := range p.namedFiles() {
		path := named.in.get(named.key)
		if path != "" && !filepath.IsAbs(path) {
			beside := filepath.Join(filepath.Dir(p.source()), path)
			path = p.path(proxyDir + path)
			if _, err := os.Stat(beside); err == nil {
				path = beside
			}
		}
		if path != "" && !process.Under(path, p.path(proxyDir)) {
			p.record.Sources[named.copy] = path
			named.in.set(named.key, named.copy)
		}
	}
	return nil
}

// inProxy is the name in proxy/ of a path from the loaded config.
func (p *Plan) inProxy(path string) string { return strings.TrimPrefix(path, p.path(proxyDir)+"/") }

func filesOf(w config.Webhook) []string {
	u := w.Upstream
	return []string{u.Kubeconfig, u.TLS.CAFile, u.TLS.CertFile, u.TLS.KeyFile, w.Canary.TokenFile, w.Callback.TokenFile}
}

func (p *Plan) addCopies() error {
	for _, w := range p.config.Webhooks {
		copies, err := p.copiesFor(w)
		if err != nil {
			return fmt.Errorf("webhook %s: %w", w.Name, err)
		}
		p.files = append(p.files, copies...)
		for _, path := range filesOf(w) {
			if _, err := p.read(proxyDir + p.inProxy(path)); path != "" && err != nil {
				return fmt.Errorf("webhook %s: %w; in the config, give the original's full path", w.Name, err)
			}
		}
		if err := p.vetUpstream(w); err != nil {
			return fmt.Errorf("webhook %s: %w", w.Name, err)
		}
	}
	return nil
}

// copiesFor reads a webhook's originals. It returns none unless all are whole.
func (p *Plan) copiesFor(w config.Webhook) (copies []file, err error) {
	for _, path := range filesOf(w) {
		name := p.inProxy(path)
		source := p.record.Sources[name]
		if source == "" {
			continue
		}
		data, err := readFilled(source)
		if err != nil {
			return nil, err
		}
		made := []file{{name: proxyDir + name, data: data, audience: proxyOnly}}
		if path == w.Upstream.Kubeconfig {
			if made, err = p.copyKubeconfig(w, name, source, data); err != nil {
				return nil, fmt.Errorf("%s is not a usable webhook kubeconfig: %w", show(source), err)
			}
		}
		copies = append(copies, made...)
	}
	cert, key := dataOf(copies, proxyDir+p.inProxy(w.Upstream.TLS.CertFile)), dataOf(copies, proxyDir+p.inProxy(w.Upstream.TLS.KeyFile))
	if _, err := tls.X509KeyPair(cert, key); cert != nil && key != nil && err != nil {
		return nil, fmt.Errorf("its client certificate and key: %w", err)
	}
	return copies, nil
}

// readFilled refuses a file that is being written, so that it replaces no good copy.
func readFilled(path string) ([]byte, error) {
	data, err := userfile.Read(path, userfile.Document)
	if err == nil && len(bytes.TrimSpace(data)) == 0 {
		err = fmt.Errorf("%s is empty", show(path))
	}
	return data, err
}

// copyKubeconfig leaves other contexts behind, with whatever credentials they hold.
func (p *Plan) copyKubeconfig(w config.Webhook, name, source string, text []byte) (copies []file, err error) {
	k, err := upstream.ParseKubeconfig(text, filepath.Dir(source))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(vetCredentials(k), p.refuseLoop(k.URL)); err != nil {
		return nil, err
	}
	if plugin := k.User.Exec; plugin != nil && p.Form() == StaticPod {
		return nil, fmt.Errorf("it gets its credentials by running %q, and the image holds no other program; use a token or a client certificate, or --form systemd", plugin.Command)
	} else if plugin != nil && p.record.Written[proxyDir+name] == "" && !p.options.Force {
		return nil, fmt.Errorf("it gets its credentials by running %q, which would run as the service's user, in its sandbox; if it can, give --force", plugin.Command)
	}
	if k.URL.Path == "" && w.Path != "/" {
		// With no path, the webhook would be sent ours, which it has never heard of.
		k.Cluster.Server = k.URL.String() + "/"
	}
	for _, named := range []struct {
		path   *string
		suffix string
	}{
		{&k.Cluster.CertificateAuthority, "-ca.crt"}, {&k.User.ClientCertificate, "-client.crt"},
		{&k.User.ClientKey, "-client.key"}, {&k.User.TokenFile, ".token"},
	} {
		if *named.path == "" {
			continue
		}
		data, err := readFilled(*named.path)
		if err != nil {
			return nil, err
		}
		// Even a certificate's file may hold its key too.
		*named.path = strings.TrimSuffix(name, ".kubeconfig") + named.suffix
		copies = append(copies, file{name: proxyDir + *named.path, data: data, audience: proxyOnly})
	}
	data, err := encodeKubeconfig("webhook", k.Cluster, k.User)
	return append(copies, file{name: proxyDir + name, data: data, audience: proxyOnly, slip: text}), err
}

func vetCredentials(k *upstream.Kubeconfig) error {
	if k.User.AuthProvider != nil {
		return errors.New("auth-provider is not supported; use a token or a client certificate")
	}
	inlined, err := k.Inline(userfile.Read)
	if err != nil {
		return err
	}
	client, err := inlined.ClientConfig()
	if err == nil {
		_, err = rest.TLSConfigFor(client)
	}
	return err
}

// refuseLoop catches a source that already points at Breakwater.
func (p *Plan) refuseLoop(server *url.URL) error {
	if server.Hostname() != "localhost" && !net.ParseIP(server.Hostname()).IsLoopback() {
		return nil
	}
	for _, key := range []string{"listen.address", "admin.address"} {
		if strings.HasSuffix(p.document.get(key), ":"+server.Port()) {
			return fmt.Errorf("it points at %s, where Breakwater itself would listen; give the webhook's original, or move Breakwater with --listen and --admin-listen", server.Host)
		}
	}
	return nil
}

func encodeKubeconfig(name string, cluster *api.Cluster, user *api.AuthInfo) ([]byte, error) {
	return clientcmd.Write(api.Config{
		CurrentContext: name,
		Contexts:       map[string]*api.Context{name: {Cluster: name, AuthInfo: "kube-apiserver"}},
		Clusters:       map[string]*api.Cluster{name: cluster},
		AuthInfos:      map[string]*api.AuthInfo{"kube-apiserver": user},
	})
}
