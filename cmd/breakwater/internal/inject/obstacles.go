package inject

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/breakwater/breakwater/config"
)

var (
	streaming     = regexp.MustCompile(`(?i)grpc|h2c|\bwss?\b`)
	aboutAddress  = regexp.MustCompile(`bind|listen|addr|host$`)
	checksClients = regexp.MustCompile(`client ?(ca\b|cafile|auth|cert name|names?\b|cn\b)|(require|verify) client|\bmtls\b|mutual tls`)
	switchedOff   = regexp.MustCompile(`(?i)^(|false|0|no|off|none|optional|NoClientCert|RequestClientCert|VerifyClientCertIfGiven)$`)
)

// checkTraffic refuses a port that is seen to carry more than the sidecar passes
// on, which is reviews, GET and HEAD.
func (in *injection) checkTraffic() error {
	port := in.servicePort()
	const remedy = "and the sidecar passes on only reviews, GET and HEAD; give the reviews a Service port of their own and pass that to --port, or if nothing else is sent there"
	if port.AppProtocol != nil && streaming.MatchString(*port.AppProtocol) || streaming.MatchString(port.Name) {
		return in.ask(ReviewsOnly, fmt.Sprintf("port %d of %s is marked for gRPC or WebSockets, %s", port.Port, in.service, remedy))
	}
	for _, o := range in.objects {
		service := o.get("spec", "service")
		if o.kind == "APIService" && in.leadsToPort(service) && (in.namespace == "" || stringsOf(service)["namespace"] == in.namespace) {
			return in.ask(ReviewsOnly, fmt.Sprintf("%s sends an API to port %d of %s, with kube-apiserver's client certificate and any method, %s", o, port.Port, in.service, remedy))
		}
		if (o.kind == "Ingress" || strings.HasSuffix(o.kind, "Route")) && o.inNamespace(in.namespace) && in.leadsToPort(o.get("spec")) {
			return in.ask(ReviewsOnly, fmt.Sprintf("%s sends its own traffic to port %d of %s, %s", o, port.Port, in.service, remedy))
		}
	}
	return nil
}

// leadsToPort looks in n for a reference to the Service that gives our port, or none.
func (in *injection) leadsToPort(n *yaml.Node) bool {
	if (path{"name"}).in(n).Value != in.Service {
		return slices.ContainsFunc(n.Content, in.leadsToPort)
	}
	given, ours := path{"port"}.in(n), in.servicePort()
	return given.Kind == 0 && ours.Port == httpsPort || holds(given, func(value string) bool { return value == ours.Name || value == strconv.Itoa(int(ours.Port)) })
}

// checkAddress refuses a webhook that is seen to listen on one address, which is not the sidecar's 127.0.0.1.
func (in *injection) checkAddress() error {
	for _, f := range in.servingFlags() {
		host, port, err := net.SplitHostPort(strings.TrimPrefix(f.value, "https://"))
		if err != nil {
			host = f.value
		}
		// Such a flag may also give another server's address, or the one by which we are known.
		listens := port == strconv.Itoa(int(in.webhookPort)) || port == "" && aboutAddress.MatchString(wordsOf(f.name))
		ip := net.ParseIP(host)
		if listens && (strings.Contains(host, "status.podIP") || strings.Contains(host, "status.hostIP") || ip != nil && !ip.IsUnspecified() && !ip.IsLoopback()) {
			return in.ask(Loopback, fmt.Sprintf("%q of %s binds the webhook to %q, and the sidecar calls it on 127.0.0.1; have it listen on all addresses, or if it does", f.name, in.workload, host))
		}
	}
	return nil
}

// checkClientCertificate refuses a webhook that is seen to verify its callers, unless the sidecar was given a certificate.
func (in *injection) checkClientCertificate(settings *config.Config) error {
	for _, f := range flagsOf(in.webhook()) {
		words := wordsOf(f.name)
		if checksClients.MatchString(words) && in.aboutServing(checksClients.ReplaceAllString(strings.TrimPrefix(words, "enable"), " ")) &&
			!switchedOff.MatchString(f.value) && settings.Webhooks[0].Upstream.TLS.CertFile == "" {
			return in.ask(NoClientCert, fmt.Sprintf("%q of %s has the webhook verify its callers, and a sidecar cannot pass on kube-apiserver's client certificate; "+
				"give the sidecar one with --ca-file and --overrides (see docs/sidecar.md), or if the webhook takes reviews without one", f.name, in.workload))
		}
	}
	return nil
}
