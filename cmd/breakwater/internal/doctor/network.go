package doctor

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// proxyFor applies the proxy variables as client-go does, and returns the host of the
// proxy that a URL is reached through, or "". Loopback is never proxied.
func proxyFor(target *url.URL, variables *httpproxy.Config) string {
	if through, err := variables.ProxyFunc()(target); err == nil && through != nil {
		return through.Host // The rest may hold a password.
	}
	return ""
}

func proxyVariables(env map[string]string) *httpproxy.Config {
	either := func(name string) string { return cmp.Or(env[name], env[strings.ToLower(name)]) }
	return &httpproxy.Config{HTTPProxy: either("HTTP_PROXY"), HTTPSProxy: either("HTTPS_PROXY"), NoProxy: either("NO_PROXY")}
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func listensEverywhere(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

// leadsHere adds what only this host knows to what the config alone can tell. A sidecar is
// reached through a Service: it listens on every address, and is meant for the name that is called.
func (x exam) leadsHere(w apiserver.Webhook, target *url.URL) bool {
	listen := x.cfg.Listen
	host, port, _ := net.SplitHostPort(listen.Address)
	switch {
	case listen.Receives(target) || !listensEverywhere(host):
		return listen.Receives(target)
	case w.ByService():
		return listen.TLS.ServerName == target.Hostname() || x.listener != nil && x.listener.Certificates[0].Leaf.VerifyHostname(target.Hostname()) == nil
	}
	own, _ := net.InterfaceAddrs() // with none, the answer is no
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && config.Listen{Address: net.JoinHostPort(network.IP.String(), port)}.Receives(target)
	})
}

// examineDetours finds what would take kube-apiserver's calls somewhere else first.
func (x exam) examineDetours(w apiserver.Webhook, k *upstream.Kubeconfig) {
	host := k.URL.Hostname()
	if pod := x.api.Pod; pod != nil && !pod.HostNetwork && isLoopback(host) {
		x.add(Warn, "kubeconfig", "the pod is not on the host's network, so "+host+" is its own loopback", "set hostNetwork, unless Breakwater runs in that pod")
	}
	if k.Cluster.ProxyURL != "" && isLoopback(host) {
		x.add(Fail, "proxy", w.Source+" has a proxy-url, so its reviews go to that host's loopback", "remove it")
	} else if k.Cluster.ProxyURL != "" {
		x.add(Warn, "proxy", w.Source+" has a proxy-url, so its reviews do not come straight to Breakwater", "remove it")
	} else if through := proxyFor(k.URL, proxyVariables(x.api.Env)); through != "" {
		x.add(Fail, "proxy", fmt.Sprintf("its proxy variables send these reviews to %s and not straight to Breakwater", through), "add "+host+" to its NO_PROXY")
	}
	file := x.api.Flags["egress-selector-config-file"]
	if file == "" || w.ByService() {
		return
	}
	egress, err := apiserver.Decode[struct {
		EgressSelections []struct {
			Name       string
			Connection struct{ ProxyProtocol string }
		}
	}](x.api, file, "EgressSelectorConfiguration")
	if err != nil {
		x.fail("proxy", err)
	}
	for _, selection := range egress.EgressSelections {
		if name := strings.ToLower(selection.Name); (name == "controlplane" || name == "master") && selection.Connection.ProxyProtocol != "Direct" {
			x.add(Warn, "proxy", "its egress selector sends webhook calls through a tunnel, whose far end may not reach "+k.URL.Host, "make the controlplane selection Direct")
		}
	}
}

// examineProxy points out a proxy that kube-apiserver would use for the webhook,
// and that Breakwater will not.
func (x exam) examineProxy(client *upstream.Client) {
	whose, through := "kube-apiserver's", proxyFor(client.URL, proxyVariables(x.api.Env))
	if through == "" {
		whose, through = "this shell's", proxyFor(client.URL, httpproxy.FromEnvironment())
	}
	if host, _, _ := net.SplitHostPort(client.Address()); through != "" && host == client.URL.Hostname() {
		x.add(Note, "proxy", fmt.Sprintf("%s proxy variables send calls for the webhook through %s, but Breakwater connects directly", whose, through),
			"to use that proxy, set proxy-url in the webhook's kubeconfig")
	}
}
