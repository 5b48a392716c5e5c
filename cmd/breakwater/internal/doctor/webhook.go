package doctor

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// kindOf is what a webhook is taken for when kube-apiserver's files do not say.
func (x exam) kindOf(w config.Webhook) apiserver.Kind {
	usual := apiserver.Authentication
	if w.Admission.OnFailure == config.OnFailureDeny && x.GoodToken == nil {
		usual = apiserver.Admission
	}
	return cmp.Or(x.Kind, x.setUpFor[w.Name], usual)
}

// examineWebhook tries each replica, or with none whatever the URL leads to. It calls
// as kube-apiserver does, where that is known.
func (x exam) examineWebhook(ctx context.Context, w config.Webhook, all []caller) {
	client, err := upstream.New(w.Upstream, nil)
	if err != nil {
		x.add(Fail, "upstream", "not tried, since its files do not load", "")
		return
	}
	defer client.Close()
	callers := slices.DeleteFunc(slices.Clone(all), func(c caller) bool {
		return c.ours != w.Name || x.Kind != "" && c.Kind != x.Kind || x.Path != "" && c.route.Path != x.Path
	})
	if len(callers) == 0 {
		callers = []caller{{Webhook: x.kindOf(w).Defaults(), route: upstream.Route{Path: cmp.Or(x.Path, w.Path)}}}
	}
	if x.GoodToken != nil && !slices.ContainsFunc(callers, func(c caller) bool { return c.Kind == apiserver.Authentication }) {
		x.add(Fail, "good token", "not tried, since kube-apiserver sends this webhook no tokens", "pass --review token to try it anyway")
	}
	try := func(x exam, client *upstream.Client, target *url.URL) {
		connected := x.examineConnection(ctx, client, target)
		if connected {
			for _, c := range callers {
				(&trial{x, client, w, c}).run(ctx)
			}
		}
	}
	x.examineProxy(client)
	if len(w.Upstream.Replicas) == 0 {
		try(x, client, client.URL)
	}
	for _, address := range x.resolveReplicas(ctx, w.Upstream.Replicas) {
		try(x.about(x.subject+" at "+address), client.At(address), &url.URL{Host: address})
	}
}

const lookupRemedy = "check the name, or use an IP address; if it is a cluster DNS name, run doctor inside Breakwater's pod"

// resolveReplicas returns each distinct address that the list leads to.
func (x exam) resolveReplicas(ctx context.Context, replicas []string) (addresses []string) {
	ctx, cancel := context.WithTimeout(ctx, x.Timeout)
	defer cancel()
	for _, replica := range replicas {
		host, port, _ := net.SplitHostPort(replica) // The config has checked it.
		ips, err := net.DefaultResolver.LookupHost(ctx, host)
		if err != nil {
			x.add(Fail, "dns", err.Error(), lookupRemedy)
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

// examineConnection reports whether a review could be sent.
func (x exam) examineConnection(ctx context.Context, client *upstream.Client, target *url.URL) bool {
	if x.cfg.Listen.Receives(target) {
		x.add(Fail, "upstream", "not tried, since it is Breakwater's own listener and reviews would loop", "")
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, x.Timeout)
	defer cancel()
	_, certificate, failure := client.Probe(ctx)
	if failure != nil && failure.Stage == upstream.DNS {
		x.add(Fail, "dns", "cannot resolve "+client.Address(), lookupRemedy)
		return false
	}
	if host, _, _ := net.SplitHostPort(client.Address()); net.ParseIP(host) == nil {
		x.ok("dns", "%s resolves", host)
	}
	if failure != nil && failure.Stage != upstream.TLS {
		x.fail("tcp", failure)
		return false
	}
	x.ok("tcp", "connected to %s", client.Address())
	if failure != nil {
		x.fail("tls", failure)
	} else if certificate != nil {
		x.ok("tls", "the handshake succeeded")
		x.examineExpiry("the webhook's certificate", certificate)
	}
	x.examineExpiry("our client certificate", client.Certificate)
	return failure == nil
}

// examineProxy points out a proxy that kube-apiserver would use for the webhook,
// and that Breakwater will not.
func (x exam) examineProxy(client *upstream.Client) {
	whose, through := "kube-apiserver's", proxyFor(client.URL, x.apiEnv)
	if through == "" {
		whose, through = "this shell's", proxyFor(client.URL, os.Getenv)
	}
	if host, _, _ := net.SplitHostPort(client.Address()); through != "" && host == client.URL.Hostname() {
		x.add(Note, "proxy", fmt.Sprintf("%s proxy variables send calls for the webhook through %s, but Breakwater connects directly", whose, through),
			"to use that proxy, set proxy-url in the webhook's kubeconfig")
	}
}
