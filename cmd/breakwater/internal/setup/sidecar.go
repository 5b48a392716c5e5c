package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/deploy"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// addSidecar adds a kustomize component. The sidecar serves with the webhook's own
// certificate, so kube-apiserver's kubeconfig stays as it is, and its token is passed
// on rather than copied. The files that it names may be on another host.
func (p *Plan) addSidecar() error {
	source := p.options.Kubeconfig
	text, err := userfile.Read(source, userfile.Document)
	if err != nil {
		return err
	}
	k, err := upstream.ParseKubeconfig(text, filepath.Dir(source))
	switch {
	case err != nil:
		return fmt.Errorf("%s is not a usable webhook kubeconfig: %w", show(source), err)
	case k.URL.Scheme != "https":
		return fmt.Errorf("%s points at a plain http webhook, which has no certificate for a sidecar to take over; use --form static-pod or systemd", show(source))
	case k.User.ClientCertificate != "" || len(k.User.ClientCertificateData) > 0:
		return fmt.Errorf("%s has a client certificate, so a sidecar must verify it and present one of its own, which init cannot issue; follow docs/sidecar.md, or use --form static-pod", show(source))
	}
	p.sidecarPath = k.URL.Path
	// A config that is there keeps all but its upstream.
	text, err = userfile.Read(p.path("breakwater.yaml"), userfile.Settings)
	if errors.Is(err, fs.ErrNotExist) {
		text, err = deploy.Files.ReadFile("sidecar/example/breakwater.yaml")
	}
	if err != nil {
		return err
	}
	d, err := parseDocument(p.path("breakwater.yaml"), text)
	if err != nil || len(d.items("webhooks")) == 0 {
		return cmp.Or(err, fmt.Errorf("%s is not a sidecar's config; choose another --out", show(p.path("breakwater.yaml"))))
	}
	p.document = d
	extra, err := p.addSidecarTrust(k, d.items("webhooks")[0])
	if err != nil {
		return err
	}
	text, err = d.bytes()
	p.replace("breakwater.yaml", text, everyone)
	values := map[string][]string{
		"containers.yaml":    {exampleImage, p.image()},
		"kustomization.yaml": {"patches:\n", "configMapGenerator:\n- name: breakwater\n  files: [breakwater.yaml" + extra + "]\n  options: {disableNameSuffixHash: true}\n\npatches:\n"},
	}
	component, readErr := deploy.Files.ReadDir("sidecar/component")
	for _, f := range component {
		err = errors.Join(err, p.addManifest(f.Name(), "sidecar/component/"+f.Name(), values[f.Name()]...))
	}
	return errors.Join(readErr, err)
}

// addSidecarTrust sets how an entry reaches its webhook, and returns what that adds to the ConfigMap's list of files.
func (p *Plan) addSidecarTrust(k *upstream.Kubeconfig, entry mapping) (extra string, err error) {
	server := fmt.Sprintf("https://127.0.0.1:%d", p.options.WebhookPort)
	name := cmp.Or(k.Cluster.TLSServerName, k.URL.Hostname())
	roots, verify := k.Cluster.CertificateAuthorityData, !k.Cluster.InsecureSkipTLSVerify
	if path := k.Cluster.CertificateAuthority; verify && path != "" {
		roots, err = readFilled(path)
		if err != nil && !p.options.Force {
			return "", fmt.Errorf("the webhook's CA: %w; put it there, or give --force for a sidecar that does not verify the webhook in its own pod", err)
		}
		verify = err == nil
	}
	for _, key := range []string{"tls", "url", "kubeconfig"} {
		entry.remove("upstream", key)
	}
	if !verify {
		entry.set("upstream.kubeconfig", "upstream.kubeconfig")
		p.document.at("listen").remove("tls", "serverName")
		kubeconfig, err := encodeKubeconfig("webhook", &api.Cluster{Server: server, TLSServerName: name, InsecureSkipTLSVerify: true}, api.NewAuthInfo())
		p.add("upstream.kubeconfig", kubeconfig, everyone)
		return ", upstream.kubeconfig", err
	}
	p.document.set("listen.tls.serverName", name)
	entry.set("upstream.url", server)
	entry.set("upstream.tls.serverName", name)
	if roots, err = onlyCertificates(roots); roots == nil {
		return "", err
	}
	entry.set("upstream.tls.caFile", "ca.crt")
	p.add("ca.crt", roots, everyone)
	return ", ca.crt", nil
}
