package doctor

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// resolveReplicas returns each distinct address that the list leads to.
func (x exam) resolveReplicas(ctx context.Context, replicas []string) (addresses []string) {
	for _, replica := range replicas {
		host, port, _ := net.SplitHostPort(replica) // The config has checked it.
		lookup, cancel := context.WithTimeout(ctx, x.Timeout)
		ips, err := net.DefaultResolver.LookupHost(lookup, host)
		cancel()
		if err != nil {
			x.reportLookup(fmt.Sprintf("cannot resolve the replica %s: %v", replica, err), "check the name, or use an IP address")
		} else if net.ParseIP(host) == nil {
			x.ok("dns", "%s resolves to %v", replica, ips)
		}
		for _, ip := range ips {
			addresses = append(addresses, net.JoinHostPort(ip, port))
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// reportLookup knows that a name may be one that only the pod's resolver has.
func (x exam) reportLookup(message, remedy string) {
	if x.own.Pod != nil && x.own.Pod.DNSPolicy == core.DNSClusterFirstWithHostNet {
		remedy = "Breakwater's pod uses cluster DNS and this host does not; run doctor inside the pod, with kubectl exec or crictl exec"
	}
	x.add(Fail, "dns", message, remedy)
}

// examineConnection reports whether a review could be sent.
func (x exam) examineConnection(ctx context.Context, client *upstream.Client) bool {
	ctx, cancel := context.WithTimeout(ctx, x.Timeout)
	defer cancel()
	_, certificate, failure := client.Probe(ctx)
	passed := func(stage upstream.Stage) bool { return failure == nil || failure.Stage > stage }
	if !passed(upstream.DNS) {
		x.reportLookup(explain(failure))
		return false
	}
	if host, _, _ := net.SplitHostPort(client.Address()); net.ParseIP(host) == nil {
		x.ok("dns", "%s resolves", host)
	}
	if passed(upstream.TCP) {
		x.ok("tcp", "connected to %s", client.Address())
	}
	if failure != nil {
		message, remedy := explain(failure)
		x.add(Fail, [...]string{upstream.TCP: "tcp", upstream.TLS: "tls", upstream.Review: "review"}[failure.Stage], message, remedy)
		return false
	}
	if certificate != nil {
		x.ok("tls", "the handshake succeeded")
		x.examineExpiry("the webhook's certificate", certificate)
	}
	if client.Certificate != nil {
		x.examineExpiry("our client certificate", client.Certificate)
	}
	return true
}

// examineRoots warns when doctor trusts the webhook by roots that the pod lacks.
func (x exam) examineRoots(settings config.Upstream) {
	if _, err := x.own.HostPath(distro.SystemRoots); err == nil || settings.TLS.CAFile != "" {
		return
	}
	k, err := readKubeconfig(settings.Kubeconfig, userfile.Read)
	if err != nil || !k.Cluster.InsecureSkipTLSVerify && k.Cluster.CertificateAuthority == "" && len(k.Cluster.CertificateAuthorityData) == 0 {
		x.add(Warn, "tls", "the webhook is verified by this node's CA roots, but Breakwater's pod has only those of its image", "mount "+distro.SystemRoots+" in the pod, or name the webhook's CA")
	}
}

// explain parts an upstream error into what happened and what to do.
func explain(failure *upstream.Error) (message, remedy string) {
	if i := strings.LastIndex(failure.Message, "; "); i >= 0 {
		return failure.Message[:i], failure.Message[i+2:]
	}
	return failure.Message, ""
}
