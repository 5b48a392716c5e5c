package rollout

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// planNode lays out a control-plane node. Each reader has a folder of its own,
// so that neither container mounts the other's key, and neither the CA's.
func (p *Plan) planNode(hook *webhook) error {
	o := p.options
	if err := p.vetForNode(hook); err != nil {
		return err
	}
	var err error
	if p.owner, err = findOwner(o); err != nil {
		return err
	}
	values := []string{DefaultListen, o.Listen.String(), DefaultAdmin, o.Admin.String(), exampleState, o.StateDir}
	manifests := p.addStaticPod
	if o.Form == Systemd {
		manifests = p.addUnits
		values = append(values,
			"# When the node shuts down, kube-apiserver needs answers until it has gone.\n  delay: 60s",
			"# systemd holds the ports through a restart, and stops kube-apiserver first.\n  delay: 0s")
	}
	return errors.Join(
		p.addManifest("proxy/breakwater.yaml", "breakwater.yaml", values...),
		p.addUpstream(hook),
		p.addCredentials(),
		manifests(),
	)
}

func (p *Plan) vetForNode(hook *webhook) error {
	o, host := p.options, hook.url.Hostname()
	ip, err := netip.ParseAddr(host)
	if host == "localhost" || err == nil && ip.IsLoopback() {
		for _, own := range []netip.AddrPort{o.Listen, o.Admin} {
			if hook.url.Port() == strconv.Itoa(int(own.Port())) {
				return fmt.Errorf("%s points at %s, where Breakwater itself would listen; give the webhook's original kubeconfig, or move Breakwater with --listen and --admin-listen", show(o.Kubeconfig), hook.url.Host)
			}
		}
	}
	if hook.user.Exec != nil {
		if o.Form == StaticPod {
			return fmt.Errorf("%s gets its credentials by running %q, and the image holds no other program; use a token or a client certificate, or --form systemd", show(o.Kubeconfig), hook.user.Exec.Command)
		}
		p.warn("the credential plugin %q will run as the user %s, inside the unit's sandbox", hook.user.Exec.Command, o.User)
	}
	if strings.HasSuffix(host, ".svc") || strings.Contains(host, ".svc.") {
		p.warn("%q looks like a cluster DNS name; Breakwater uses only the node's resolver", host)
	}
	if hook.cluster.InsecureSkipTLSVerify {
		p.warn("the kubeconfig sets insecure-skip-tls-verify, so Breakwater will not verify the webhook either")
	}
	return nil
}

// addCredentials adds both ends of the mutual TLS between kube-apiserver and Breakwater.
func (p *Plan) addCredentials() error {
	ca, err := loadOrMakeCA(p.options.Dir+"/ca/ca.crt", p.options.Dir+"/ca/ca.key", p.options.Force)
	if err != nil {
		return err
	}
	serving, err := ca.issueServing(net.IP(p.options.Listen.Addr().AsSlice()))
	if err != nil {
		return err
	}
	client, err := ca.issueClient()
	if err != nil {
		return err
	}
	// It holds its own keys, so it can be copied to wherever kube-apiserver may read.
	kubeconfig, err := encodeKubeconfig("breakwater",
		&clientcmdapi.Cluster{Server: "https://" + p.options.Listen.String(), CertificateAuthorityData: ca.cert},
		&clientcmdapi.AuthInfo{ClientCertificateData: client.cert, ClientKeyData: client.key})
	if err != nil {
		return err
	}
	p.add("proxy/ca.crt", ca.cert, everyone)
	p.add("proxy/serving.crt", serving.cert, everyone)
	p.add("proxy/serving.key", serving.key, proxyOnly)
	p.add("apiserver/webhook.kubeconfig", kubeconfig, rootOnly)
	p.add("ca/ca.crt", ca.cert, everyone)
	p.add("ca/ca.key", ca.key, rootOnly)
	return nil
}

func (p *Plan) addStaticPod() error {
	o := p.options
	probeHost := o.Admin.Addr()
	if probeHost.IsUnspecified() {
		probeHost = o.Listen.Addr()
	}
	return errors.Join(
		p.addManifest("breakwater-pod.yaml", "static-pod/pod.yaml",
			exampleDir, o.Dir, exampleState, o.StateDir, exampleImage, o.Image,
			`host: "127.0.0.1", port: 9441`, fmt.Sprintf("host: %q, port: %d", probeHost, o.Admin.Port())),
		p.addManifest("kubeadm.yaml", "static-pod/kubeadm.yaml", exampleDir, o.Dir),
	)
}

func (p *Plan) addUnits() error {
	o := p.options
	for _, hidden := range []string{"/home", "/root", "/run/user", "/tmp", "/var/tmp"} {
		if within(o.Dir, hidden) || within(o.StateDir, hidden) {
			p.warn("the unit hides %s from Breakwater, so it would not start; use --out %s --state-dir %s", hidden, exampleDir, exampleState)
		}
	}
	return errors.Join(
		p.addManifest("breakwater.service", "systemd/breakwater.service",
			exampleDir, o.Dir, exampleState, o.StateDir, "User="+DefaultUser, "User="+o.User),
		p.addManifest("breakwater.socket", "systemd/breakwater.socket",
			DefaultListen, o.Listen.String(), DefaultAdmin, o.Admin.String()),
	)
}
