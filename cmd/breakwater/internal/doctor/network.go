package doctor

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"
	"sigs.k8s.io/yaml"

	"github.com/breakwater/breakwater/config"
)

// proxyFunc returns the host of the proxy that a URL is reached through, or "".
type proxyFunc func(*url.URL) string

// proxyOf applies the proxy variables as client-go does. Loopback is never proxied.
func proxyOf(getenv func(string) string) proxyFunc {
	either := func(name string) string { return cmp.Or(getenv(name), getenv(strings.ToLower(name))) }
	choose := (&httpproxy.Config{HTTPProxy: either("HTTP_PROXY"), HTTPSProxy: either("HTTPS_PROXY"), NoProxy: either("NO_PROXY")}).ProxyFunc()
	return func(target *url.URL) string {
		if proxy, err := choose(target); err == nil && proxy != nil {
			return proxy.Host // The rest may hold a password.
		}
		return ""
	}
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// arrives adds what only this host knows to what the config alone can tell.
func arrives(u *url.URL, listen config.Listen) bool {
	host, port, _ := net.SplitHostPort(listen.Address)
	if listen.Receives(u) {
		return true
	}
	if !listensEverywhere(host) {
		return false
	}
	own, _ := net.InterfaceAddrs() // with none, the answer is no
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && config.Listen{Address: net.JoinHostPort(network.IP.String(), port)}.Receives(u)
	})
}

func listensEverywhere(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

// examineDetours finds what would take kube-apiserver's calls somewhere else first.
func (p *process) examineDetours(c *caller, e *endpoint, r reporter) {
	host := e.url.Hostname()
	if p.pod != nil && !p.pod.HostNetwork && isLoopback(host) {
		r.add(Warn, "kubeconfig", "the pod is not on the host's network, so "+host+" is its own loopback", "set hostNetwork, unless Breakwater runs in that pod")
	}
	if e.cluster.ProxyURL != "" {
		result := Warn
		if proxy, err := url.Parse(e.cluster.ProxyURL); err != nil || isLoopback(host) && !isLoopback(proxy.Hostname()) {
			result = Fail
		}
		r.add(result, "proxy", c.source+" has a proxy-url, so its reviews go there and not straight to Breakwater", "remove it")
	} else if proxy := c.proxy(e.url); proxy != "" {
		r.add(Fail, "proxy", fmt.Sprintf("its proxy variables send these reviews to %s and not straight to Breakwater", proxy), "add "+host+" to its NO_PROXY")
	}
	file := p.flags["egress-selector-config-file"]
	if file == "" || e.service {
		return
	}
	var egress struct {
		EgressSelections []struct {
			Name       string
			Connection struct{ ProxyProtocol string }
		}
	}
	if err := p.readYAML(file, "EgressSelectorConfiguration", func(data []byte) error { return yaml.Unmarshal(data, &egress) }); err != nil {
		p.reportUnreadable("proxy", err, r)
	}
	for _, selection := range egress.EgressSelections {
		if name := strings.ToLower(selection.Name); (name == "controlplane" || name == "master") && selection.Connection.ProxyProtocol != "Direct" {
			r.add(Warn, "proxy", "its egress selector sends webhook calls through a tunnel, whose far end may not reach "+e.url.Host, "make the controlplane selection Direct")
		}
	}
}
