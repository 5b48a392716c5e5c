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
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/proxy/upstream"
)

const kubeconfigRole = "upstream.kubeconfig"

// copyName names one of a webhook's files in proxy/.
func copyName(webhook, role string) string {
	if webhook == firstName || webhook == "" {
		return role
	}
	return filepath.Base("./"+webhook) + "." + role // The name may not have been vetted yet.
}

// eachFile visits each key of the config that can name a file to read, with what a copy of that is called.
func (p *Plan) eachFile(visit func(in section, key, copied string)) {
	visit(p.document.section, "peers.keyFile", "peers.key")
	for i, entry := range p.document.items("webhooks") {
		name := entry.get("name")
		if name == "" && i > 0 {
			name = fmt.Sprint("webhook.", i)
		}
		for key, role := range map[string]string{
			"upstream.kubeconfig": kubeconfigRole, "upstream.tls.caFile": "upstream-ca.crt",
			"upstream.tls.certFile": "upstream-client.crt", "upstream.tls.keyFile": "upstream-client.key",
			"canary.tokenFile": "canary.token", "callback.tokenFile": "callback.token",
		} {
			visit(entry, key, copyName(name, role))
		}
	}
}

// claimOriginal points a key at a copy if it names a file outside proxy/. A relative
// name is looked for beside the config, and then in proxy/.
func (p *Plan) claimOriginal(in section, key, copied string) {
	path := in.get(key)
	if beside := filepath.Join(filepath.Dir(p.source()), path); !filepath.IsAbs(path) && exists(beside) {
		path = beside
	} else if !filepath.IsAbs(path) {
		path = p.path(proxyDir + path)
	}
	if in.get(key) != "" && !process.Under(path, p.path(proxyDir)) {
		p.Sources[copied] = path
		in.set(key, copied)
	}
}

// inProxy is the name in proxy/ of a path from the loaded config.
func (p *Plan) inProxy(path string) string { return strings.TrimPrefix(path, p.path(proxyDir)+"/") }

// sourceOf is the original of such a path, if it has one.
func (p *Plan) sourceOf(path string) string { return p.Sources[p.inProxy(path)] }

func filesOf(w config.Webhook) []string {
	u := w.Upstream
	return []string{u.Kubeconfig, u.TLS.CAFile, u.TLS.CertFile, u.TLS.KeyFile, w.Canary.TokenFile, w.Callback.TokenFile}
}

func (p *Plan) addCopies() error {
	for _, w := range p.Config.Webhooks {
		copies, err := p.copiesFor(w)
		p.files = append(p.files, copies...)
		for _, path := range filesOf(w) {
			if err == nil && path != "" && p.read(proxyDir+p.inProxy(path)) == nil {
				err = fmt.Errorf("cannot read %s; in the config, give the original's full path", show(path))
			}
		}
		if err := cmp.Or(err, p.vetUpstream(w)); err != nil {
			return fmt.Errorf("webhook %s: %w", w.Name, err)
		}
	}
	return nil
}

// copiesFor reads a webhook's originals. It returns none unless all are whole.
func (p *Plan) copiesFor(w config.Webhook) (copies []file, err error) {
	for _, path := range filesOf(w) {
		source := p.sourceOf(path)
		if source == "" {
			continue
		}
		data, err := readFilled(source)
		if err != nil {
			return nil, err
		}
		made := []file{{name: proxyDir + p.inProxy(path), data: data, audience: proxyOnly}}
		if path == w.Upstream.Kubeconfig {
			if made, err = p.copyKubeconfig(w, source, data); err != nil {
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

// removeUnusedCopies leaves no credential of a webhook that the config has dropped. A file
// that is not as init wrote it may have no original, and stays.
func (p *Plan) removeUnusedCopies() (err error) {
	var used []string
	for _, w := range p.Config.Webhooks {
		used = append(used, filesOf(w)...)
		if k, err := apiserver.Unknown().ReadKubeconfig(w.Upstream.Kubeconfig); err == nil {
			used = append(used, k.Cluster.CertificateAuthority, k.User.ClientCertificate, k.User.ClientKey, k.User.TokenFile)
		}
	}
	for name, written := range p.Written {
		unused := strings.HasPrefix(name, proxyDir) && dataOf(p.files, name) == nil && !slices.Contains(used, p.path(name))
		if unused && digest(p.read(name)) == written {
			err = errors.Join(err, os.Remove(p.path(name)))
		}
	}
	return err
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
func (p *Plan) copyKubeconfig(w config.Webhook, source string, text []byte) (copies []file, err error) {
	name := p.inProxy(w.Upstream.Kubeconfig)
	k, err := upstream.ParseKubeconfig(text, filepath.Dir(source))
	if err == nil {
		err = errors.Join(p.vetCredentials(k, proxyDir+name), p.refuseLoop(k.URL))
	}
	if err != nil {
		return nil, err
	}
	if k.URL.Path == "" && w.Path != "/" {
		// With no path, the webhook would be sent ours, which it has never heard of.
		k.Cluster.Server = k.URL.String() + "/"
	}
	for i, path := range []*string{&k.Cluster.CertificateAuthority, &k.User.ClientCertificate, &k.User.ClientKey, &k.User.TokenFile} {
		if *path == "" {
			continue
		}
		data, err := readFilled(*path)
		if err != nil {
			return nil, err
		}
		*path = strings.TrimSuffix(name, ".kubeconfig") + []string{"-ca.crt", "-client.crt", "-client.key", ".token"}[i]
		// Even a certificate's file may hold its key too.
		copies = append(copies, file{name: proxyDir + *path, data: data, audience: proxyOnly})
	}
	data, err := apiserver.EncodeKubeconfig("webhook", k.Cluster, k.User)
	return append(copies, file{name: proxyDir + name, data: data, audience: proxyOnly, slip: text}), err
}

func (p *Plan) vetCredentials(k *upstream.Kubeconfig, copied string) error {
	switch plugin := k.User.Exec; {
	case k.User.AuthProvider != nil:
		return errors.New("auth-provider is not supported; use a token or a client certificate")
	case plugin != nil && p.Form == StaticPod:
		return fmt.Errorf("it gets its credentials by running %q, and the image holds no other program; use a token or a client certificate, or --form systemd", plugin.Command)
	case plugin != nil && !p.settled(copied):
		return fmt.Errorf("it gets its credentials by running %q, which would run as the service's user, in its sandbox; if it can, give --force", plugin.Command)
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
	local, port := server.Hostname() == "localhost" || net.ParseIP(server.Hostname()).IsLoopback(), ":"+server.Port()
	if local && (strings.HasSuffix(p.Config.Listen.Address, port) || strings.HasSuffix(p.Config.Admin.Address, port)) {
		return fmt.Errorf("it points at %s, where Breakwater itself would listen; give the webhook's original, or move Breakwater with --listen and --admin-listen", server.Host)
	}
	return nil
}
