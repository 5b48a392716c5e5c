package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/deploy"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// addSidecar adds a kustomize component. The sidecar serves with the webhook's own
// certificate, so kube-apiserver's kubeconfig stays as it is, and its token is passed
// on rather than copied. The files that it names may be on another host.
func (p *Plan) addSidecar() error {
	const name, component = "breakwater.yaml", "sidecar/component/"
	source := p.options.Kubeconfig
	text, readErr := userfile.Read(source, userfile.Document)
	k, err := upstream.ParseKubeconfig(text, filepath.Dir(source))
	switch {
	case readErr != nil || err != nil:
		return cmp.Or(readErr, fmt.Errorf("%s is not a usable webhook kubeconfig: %w", show(source), err))
	case k.URL.Scheme != "https":
		return fmt.Errorf("%s points at a plain http webhook, which has no certificate for a sidecar to take over; use --form static-pod or systemd", show(source))
	case k.User.ClientCertificate != "" || len(k.User.ClientCertificateData) > 0:
		return fmt.Errorf("%s has a client certificate, so a sidecar must verify it and present one of its own, which init cannot issue; follow docs/sidecar.md, or use --form static-pod", show(source))
	}
	// A config that is there keeps all but its upstream.
	text, readErr = userfile.Read(p.path(name), userfile.Settings)
	if errors.Is(readErr, fs.ErrNotExist) {
		text, readErr = deploy.Files.ReadFile("sidecar/example/" + name)
	}
	if p.document, err = parseDocument(p.path(name), text); err != nil || len(p.document.items("webhooks")) == 0 {
		return cmp.Or(readErr, err, fmt.Errorf("%s is not a sidecar's config; choose another --out", show(p.path(name))))
	}
	err = p.addSidecarTrust(k, p.document.items("webhooks")[0])
	inConfigMap := name
	for _, f := range p.files {
		inConfigMap += ", " + f.name
	}
	p.replace(name, p.encoded(p.document.bytes()), everyone)
	p.addManifest("containers.yaml", component+"containers.yaml", exampleImage, p.image())
	p.addManifest("kustomization.yaml", component+"kustomization.yaml",
		"patches:\n", "configMapGenerator:\n- name: breakwater\n  files: ["+inConfigMap+"]\n  options: {disableNameSuffixHash: true}\n\npatches:\n")
	p.addManifest("pod.yaml", component+"pod.yaml")
	p.addManifest("service.yaml", component+"service.yaml")
	p.replace(stepsFile, p.render("sidecar.txt", struct {
		Dir, Path string
		apiserver.Webhook
	}{p.Dir, k.URL.Path, cmp.Or(p.options.Kind, apiserver.Authentication).Defaults()}), everyone)
	return err
}

// addSidecarTrust sets how an entry reaches its webhook, and adds the file that this takes, if any.
func (p *Plan) addSidecarTrust(k *upstream.Kubeconfig, entry section) (err error) {
	server := fmt.Sprintf("https://127.0.0.1:%d", p.options.WebhookPort)
	name := cmp.Or(k.Cluster.TLSServerName, k.URL.Hostname())
	roots, verify := k.Cluster.CertificateAuthorityData, !k.Cluster.InsecureSkipTLSVerify
	if path := k.Cluster.CertificateAuthority; verify && path != "" {
		roots, err = readFilled(path)
		if err != nil && !p.options.Force {
			return fmt.Errorf("the webhook's CA: %w; put it there, or give --force for a sidecar that does not verify the webhook in its own pod", err)
		}
		verify = err == nil
	}
	for _, key := range []string{"tls", "url", "kubeconfig"} {
		entry.remove("upstream", key)
	}
	if !verify {
		entry.set("upstream.kubeconfig", kubeconfigRole)
		p.document.remove("listen.tls", "serverName")
		cluster := &api.Cluster{Server: server, TLSServerName: name, InsecureSkipTLSVerify: true}
		p.add(kubeconfigRole, p.encoded(apiserver.EncodeKubeconfig("webhook", cluster, api.NewAuthInfo())), everyone)
		return nil
	}
	p.document.set("listen.tls.serverName", name)
	entry.set("upstream.url", server)
	entry.set("upstream.tls.serverName", name)
	if roots, err = onlyCertificates(roots); roots != nil {
		entry.set("upstream.tls.caFile", "ca.crt")
		p.add("ca.crt", roots, everyone)
	}
	return err
}
