package setup

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path"
	"strconv"
	"strings"

	core "k8s.io/api/core/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// route is one entry under webhooks in the config.
type route struct {
	Name, Path string
	// KeepsPath is set when the webhook gets whatever path its caller asked for.
	KeepsPath bool
	// upstream is the body of that key, indented.
	upstream string
}

// planNode lays out a control-plane node. Each reader has a folder of its own,
// so that neither container mounts the other's key, and neither the CA's.
func (p *Plan) planNode() error {
	o := p.options
	if err := errors.Join(p.findOwners(), p.startRecord()); err != nil {
		return err
	}
	switch {
	case o.WebhookConfig != "":
		if err := p.routeWebhookConfigs(); err != nil {
			return err
		}
	case o.Kubeconfig != "":
		if err := p.routeKubeconfig(); err != nil {
			return err
		}
	}
	if o.hasWebhook() {
		if err := errors.Join(p.addCredentials(), p.addDistributionFiles()); err != nil {
			return err
		}
	}
	peers, err := p.addPeers()
	if err != nil {
		return err
	}
	// The config comes last, so a running Breakwater finds every file that it names.
	if o.Add {
		return errors.Join(p.addRefreshUnits(), p.addRecord(), p.extendConfig(peers))
	}
	manifests := p.addStaticPod
	if o.Form == Systemd {
		manifests = p.addUnits
	}
	return errors.Join(manifests(), p.addRefreshUnits(), p.addRecord(), p.addConfig(peers))
}

func (p *Plan) routeKubeconfig() error {
	o := p.options
	r := route{Name: o.Name, Path: "/" + o.Name, upstream: "    kubeconfig: " + upstreamName(o.Name, ".kubeconfig") + "\n"}
	if o.Name == firstName && !o.Add {
		r.Path = "/"
	}
	entry := recorded{Name: o.Name, Kind: o.Kind, Source: o.Kubeconfig, Root: r.Path == "/"}
	hook, err := p.addUpstream(&entry)
	if err != nil {
		return err
	}
	r.KeepsPath = hook.url.Path == "" && entry.Root
	p.routes, p.record.Webhooks = append(p.routes, r), append(p.record.Webhooks, entry)
	p.adviseHost(hook.url.Hostname())
	if hook.user.Exec != nil {
		p.warn("the credential plugin %q will run as the user %s, inside the unit's sandbox", hook.user.Exec.Command, o.User)
	}
	if hook.cluster.InsecureSkipTLSVerify {
		p.warn("the kubeconfig sets insecure-skip-tls-verify, so Breakwater will not verify the webhook either")
	}
	return nil
}

// refuseLoop catches a source that already points at Breakwater.
func (o Options) refuseLoop(source string, server *url.URL) error {
	ip, err := netip.ParseAddr(server.Hostname())
	if server.Hostname() != "localhost" && (err != nil || !ip.IsLoopback()) {
		return nil
	}
	for _, own := range []netip.AddrPort{o.Listen, o.Admin} {
		if server.Port() == strconv.Itoa(int(own.Port())) {
			return fmt.Errorf("%s points at %s, where Breakwater itself would listen; give the webhook's original, or move Breakwater with --listen and --admin-listen", show(source), server.Host)
		}
	}
	return nil
}

func (p *Plan) adviseHost(host string) {
	if (strings.HasSuffix(host, ".svc") || strings.Contains(host, ".svc.")) && p.options.DNSPolicy == core.DNSDefault {
		p.warn("%q is a cluster DNS name, which the node's resolver may not know; give the static pod --dns-policy %s, or use breakwater inject to run beside the webhook", host, core.DNSClusterFirstWithHostNet)
	}
}

// url is where kube-apiserver reaches a route.
func (o Options) url(r route) string {
	return "https://" + o.Listen.String() + strings.TrimSuffix(path.Clean(r.Path), "/")
}

// addCredentials adds both ends of the mutual TLS between kube-apiserver and
// Breakwater. An added webhook gets only its own end, from the CA in use.
func (p *Plan) addCredentials() error {
	o := p.options
	ca, err := loadOrMakeCA(p.path("ca/ca.crt"), p.path("ca/ca.key"), o.Force || o.Add)
	if err != nil {
		return err
	}
	if o.Add {
		if err := p.vetCA(ca); err != nil {
			return err
		}
	} else {
		serving, err := ca.issueServing(net.IP(o.Listen.Addr().AsSlice()))
		if err != nil {
			return err
		}
		p.add("proxy/ca.crt", ca.cert, everyone)
		p.add("proxy/serving.crt", serving.cert, everyone)
		p.add("proxy/serving.key", serving.key, proxyOnly)
		p.add("ca/ca.crt", ca.cert, everyone)
		p.add("ca/ca.key", ca.key, rootOnly)
	}
	client, err := ca.issueClient()
	if err != nil {
		return err
	}
	// It holds its own keys, so it can be copied to wherever kube-apiserver may read.
	user := &clientcmdapi.AuthInfo{ClientCertificateData: client.cert, ClientKeyData: client.key}
	if o.Kind == Admission {
		return p.addAdmissionCredentials(user)
	}
	kubeconfig, err := encodeKubeconfig("breakwater", &clientcmdapi.Cluster{Server: o.url(p.routes[0]), CertificateAuthorityData: ca.cert}, user)
	p.add("apiserver/"+o.Name+".kubeconfig", kubeconfig, apiServerOnly)
	return err
}
