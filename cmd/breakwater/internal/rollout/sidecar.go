package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
)

// planSidecar writes a kustomize component. The sidecar serves with the
// webhook's own certificate, so kube-apiserver's kubeconfig stays as it is.
func (p *Plan) planSidecar(hook *webhook) error {
	o := p.options
	if hook.url.Scheme != "https" {
		return fmt.Errorf("%s points at a plain http webhook, which has no certificate for a sidecar to take over; use --form static-pod or systemd", show(o.Kubeconfig))
	}
	if hook.user.ClientCertificate != "" || len(hook.user.ClientCertificateData) > 0 {
		return fmt.Errorf("%s has a client certificate, so a sidecar must verify it and present one of its own, which init cannot issue; follow docs/sidecar.md, or use --form static-pod", show(o.Kubeconfig))
	}
	roots := hook.cluster.CertificateAuthorityData
	if path := hook.cluster.CertificateAuthority; path != "" {
		var err error
		if roots, err = os.ReadFile(path); err != nil {
			return err
		}
	}
	if hook.cluster.InsecureSkipTLSVerify {
		p.warn("the kubeconfig sets insecure-skip-tls-verify, but the sidecar verifies the webhook; set upstream.tls.caFile and serverName in breakwater.yaml")
	}

	configFiles, caLine := "breakwater.yaml", ""
	if roots = onlyCertificates(roots); len(roots) > 0 {
		configFiles, caLine = "breakwater.yaml, ca.crt", "      caFile: ca.crt\n"
		p.add("ca.crt", roots, everyone)
	}
	return errors.Join(
		p.addManifest("breakwater.yaml", "sidecar/example/breakwater.yaml",
			"127.0.0.1:8443", fmt.Sprintf("127.0.0.1:%d", o.WebhookPort),
			"      caFile: /etc/breakwater/tls/ca.crt\n", caLine,
			`"token-webhook.auth.svc"`, strconv.Quote(cmp.Or(hook.cluster.TLSServerName, hook.url.Hostname()))),
		p.addManifest("kustomization.yaml", "sidecar/component/kustomization.yaml",
			"patches:\n", "configMapGenerator:\n- name: breakwater\n  files: ["+configFiles+"]\n  options: {disableNameSuffixHash: true}\n\npatches:\n"),
		p.addManifest("containers.yaml", "sidecar/component/containers.yaml", exampleImage, o.Image),
		p.addManifest("pod.yaml", "sidecar/component/pod.yaml"),
		p.addManifest("service.yaml", "sidecar/component/service.yaml"),
	)
}
