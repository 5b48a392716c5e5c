package setup

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/breakwater/breakwater/deploy"
)

// planSidecar writes a kustomize component. The sidecar serves with the
// webhook's own certificate, so kube-apiserver's kubeconfig stays as it is, and
// its token is passed on rather than copied.
func (p *Plan) planSidecar() error {
	o := p.options
	hook, err := loadWebhook(o.Kubeconfig, Sidecar)
	if err != nil {
		return err
	}
	if hook.url.Scheme != "https" {
		return fmt.Errorf("%s points at a plain http webhook, which has no certificate for a sidecar to take over; use --form static-pod or systemd", show(o.Kubeconfig))
	}
	if hook.user.ClientCertificate != "" || len(hook.user.ClientCertificateData) > 0 {
		return fmt.Errorf("%s has a client certificate, so a sidecar must verify it and present one of its own, which init cannot issue; follow docs/sidecar.md, or use --form static-pod", show(o.Kubeconfig))
	}
	p.sidecarPath = hook.url.Path
	upstream, extraFile, err := p.addSidecarTrust(hook)
	if err != nil {
		return err
	}
	head, err := fillInUpTo("sidecar/example/breakwater.yaml", "  upstream:\n")
	p.add("breakwater.yaml", []byte(head+upstream+o.settings()), everyone)

	configFiles := "breakwater.yaml"
	if extraFile != "" {
		configFiles += ", " + extraFile
	}
	values := map[string][]string{
		"containers.yaml":    {exampleImage, o.Image},
		"kustomization.yaml": {"patches:\n", "configMapGenerator:\n- name: breakwater\n  files: [" + configFiles + "]\n  options: {disableNameSuffixHash: true}\n\npatches:\n"},
	}
	component, readErr := deploy.Files.ReadDir("sidecar/component")
	for _, f := range component {
		err = errors.Join(err, p.addManifest(f.Name(), "sidecar/component/"+f.Name(), values[f.Name()]...))
	}
	return errors.Join(readErr, err)
}

// addSidecarTrust returns the body of the config's upstream key, and the file
// beside the config that it names, if any.
func (p *Plan) addSidecarTrust(hook *webhook) (upstream, file string, err error) {
	server := fmt.Sprintf("https://127.0.0.1:%d", p.options.WebhookPort)
	name := cmp.Or(hook.cluster.TLSServerName, hook.url.Hostname())
	roots, verify := hook.cluster.CertificateAuthorityData, !hook.cluster.InsecureSkipTLSVerify
	if !verify {
		p.warn("the kubeconfig sets insecure-skip-tls-verify, so the sidecar will not verify the webhook either; its calls stay inside the pod")
	} else if path := hook.cluster.CertificateAuthority; path != "" {
		if roots, err = os.ReadFile(path); err != nil {
			verify = false
			p.warn("the CA in %s cannot be read here, so the sidecar will not verify the webhook; its calls stay inside the pod, and kube-apiserver still verifies the sidecar", show(path))
		}
	}
	if !verify {
		kubeconfig, err := encodeKubeconfig("webhook", &clientcmdapi.Cluster{Server: server, TLSServerName: name, InsecureSkipTLSVerify: true}, clientcmdapi.NewAuthInfo())
		p.add("upstream.kubeconfig", kubeconfig, everyone)
		return "    kubeconfig: upstream.kubeconfig\n", "upstream.kubeconfig", err
	}
	upstream = fmt.Sprintf("    url: %s\n    tls:\n      serverName: %q\n", server, name)
	if roots = onlyCertificates(roots); len(roots) > 0 {
		p.add("ca.crt", roots, everyone)
		return upstream + "      caFile: ca.crt\n", "ca.crt", nil
	}
	return upstream, "", nil
}
