package inject

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/breakwater/breakwater/config/yamldoc"
)

// obstacle is something that a sidecar would break, unless the operator confirms the fact.
type obstacle struct {
	fact string
	// find names what in the manifests shows it, if anything does.
	find           func(*injection) string
	effect, remedy string
}

var obstacles = []obstacle{
	{"loopback", (*injection).boundAddress, "binds the webhook to one address, and the sidecar calls it on 127.0.0.1",
		"have it listen on all addresses, or if it does"},
	{"no-client-cert", (*injection).clientCheck, "has the webhook verify its callers, and a sidecar cannot pass on kube-apiserver's client certificate",
		"give the sidecar one with --ca-file and --overrides (see docs/sidecar.md), or if the webhook takes reviews without one"},
	{"reviews-only", (*injection).otherTraffic, "sends its own traffic to the webhook's port, and the sidecar passes on only reviews, GET and HEAD",
		"give the reviews a Service port of their own and pass that to --port, or if nothing else is sent there"},
	{"port-open", (*injection).foreignPolicy, "has a rule for the webhook's port, and none for the sidecar's",
		"add the sidecar's port to it, or if the rule is not for the webhook's callers"},
	{"not-running", (*injection).rolloutBlocker, "would block the webhook's new pods for good, since its port has no name and running pods would leave the Service",
		"name the port and roll that out first, or if the webhook is not running yet or has the sidecar already"},
}

var (
	streaming     = regexp.MustCompile(`(?i)grpc|h2c|\bwss?\b`)
	aboutAddress  = regexp.MustCompile(`bind|listen|addr|host$`)
	checksClients = regexp.MustCompile(`client ?(ca\b|cafile|auth|cert name|names?\b|cn\b)|(require|verify) client|\bmtls\b|mutual tls`)
	switchedOff   = regexp.MustCompile(`(?i)^(|false|0|no|off|none|optional|NoClientCert|RequestClientCert|VerifyClientCertIfGiven)$`)
	// policyGroups are the APIs of network plugins and meshes.
	policyGroups = regexp.MustCompile(`cilium|calico|antrea|istio|linkerd|kuma|policy\.networking`)
	// rolloutStep is the group and resource of something that a rollout writes.
	rolloutStep = regexp.MustCompile(`^(|apps|\*)/(\*|\*/\*|pods|configmaps|deployments|(replica|stateful|daemon)sets)$`)
)

func (in *injection) checkObstacles() (err error) {
	for _, o := range obstacles {
		if found := o.find(in); found != "" && !slices.Contains(in.Confirmed, o.fact) {
			err = errors.Join(err, fmt.Errorf("%s %s; %s, pass --confirm %s", found, o.effect, o.remedy, o.fact))
		}
	}
	return err
}

func (in *injection) boundAddress() string {
	for _, f := range in.servingFlags() {
		host, port, err := net.SplitHostPort(strings.TrimPrefix(f.value, "https://"))
		if err != nil {
			host = f.value
		}
		// Such a flag may also give another server's address, or the one by which we are known.
		listens := port == strconv.Itoa(int(in.webhookPort)) || port == "" && aboutAddress.MatchString(f.words)
		ip := net.ParseIP(host)
		if listens && (strings.Contains(host, "status.podIP") || strings.Contains(host, "status.hostIP") || ip != nil && !ip.IsUnspecified() && !ip.IsLoopback()) {
			return fmt.Sprintf("%q of %s", f.name, in.workload)
		}
	}
	return ""
}

func (in *injection) clientCheck() string {
	for _, f := range in.flags {
		if checksClients.MatchString(f.words) && in.aboutServing(checksClients.ReplaceAllString(strings.TrimPrefix(f.words, "enable"), " ")) &&
			!switchedOff.MatchString(f.value) && in.settings.Webhooks[0].Upstream.TLS.CertFile == "" {
			return fmt.Sprintf("%q of %s", f.name, in.workload)
		}
	}
	return ""
}

func (in *injection) otherTraffic() string {
	if port := in.servicePort; port.AppProtocol != nil && streaming.MatchString(*port.AppProtocol) || streaming.MatchString(port.Name) {
		return fmt.Sprintf("%s, being marked for gRPC or WebSockets,", in.service)
	}
	return in.firstObject(func(o *yamldoc.Object) bool {
		ofOurs := in.namespace == "" || o.Get("spec", "service", "namespace").Value == in.namespace
		return (o.Kind == "APIService" && ofOurs || o.Kind == "Ingress" || strings.HasSuffix(o.Kind, "Route")) && in.leadsToPort(o.Get("spec"))
	})
}

// leadsToPort looks in n for a reference to the Service that gives our port, or none.
func (in *injection) leadsToPort(n yamldoc.Node) bool {
	if n.Get("name").Value != in.Service {
		return slices.ContainsFunc(n.Children(), in.leadsToPort)
	}
	given, ours := n.Get("port"), in.servicePort
	return !given.Exists() && ours.Port == httpsPort || holds(given.Node, func(value string) bool { return value == ours.Name || value == strconv.Itoa(int(ours.Port)) })
}

func (in *injection) foreignPolicy() string {
	return in.firstObject(func(o *yamldoc.Object) bool {
		return policyGroups.MatchString(o.Group) && mentions(o.Get("spec"), in.webhookPort) && !mentions(o.Get("spec"), in.listen.ContainerPort)
	})
}

// rolloutBlocker finds a registration under which the rollout needs the webhook's consent.
// Under any other, the gap that a port with no name leaves closes by itself.
func (in *injection) rolloutBlocker() string {
	return in.firstObject(func(o *yamldoc.Object) bool {
		return in.portName == "" && o.Group == "admissionregistration.k8s.io" && slices.ContainsFunc(o.Get("webhooks").Children(), func(hook yamldoc.Node) bool {
			narrowed := len(hook.Get("namespaceSelector").Content)+len(hook.Get("objectSelector").Content)+len(hook.Get("matchConditions").Content) > 0
			return in.leadsToPort(hook.Get("clientConfig")) && hook.Get("failurePolicy").Value != "Ignore" && !narrowed &&
				slices.ContainsFunc(hook.Get("rules").Children(), coversRollout)
		})
	})
}

func coversRollout(rule yamldoc.Node) bool {
	return holds(rule.Get("apiGroups").Node, func(group string) bool {
		return holds(rule.Get("resources").Node, func(resource string) bool { return rolloutStep.MatchString(group + "/" + resource) })
	})
}

func (in *injection) firstObject(matches func(*yamldoc.Object) bool) string {
	if found := filter(filter(in.objects, in.isNear), matches); len(found) > 0 {
		return found[0].String()
	}
	return ""
}
