package inject

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/breakwater/breakwater/config/yamldoc"
)

const (
	firstPort   = 9440
	maxPortName = 15
)

func (in *injection) listsPort(matches func(corev1.ContainerPort) bool) bool {
	return slices.ContainsFunc(in.containers(), func(c corev1.Container) bool { return slices.ContainsFunc(c.Ports, matches) })
}

func (in *injection) portNameTaken(name string) bool {
	return in.listsPort(func(p corev1.ContainerPort) bool { return p.Name == name })
}

func (in *injection) choosePorts() error {
	if in.pod.HostNetwork && (in.ListenPort == 0 || in.AdminPort == 0 || in.CAFile == "") {
		return fmt.Errorf("%s uses the node's network, whose ports and loopback other programs share; "+
			"pass --listen-port and --admin-port with ports that are free on every node, and --ca-file to verify the webhook", in.workload)
	}
	next := int32(firstPort - 1)
	choose := func(given uint16) int32 {
		if given != 0 {
			return int32(given)
		}
		next++
		// A container need not list a port to listen on it.
		for next == int32(in.ListenPort) || next == int32(in.AdminPort) || mentions(in.podNode, next) || mentions(in.service.Get("spec"), next) {
			next++
		}
		return next
	}
	in.listen = corev1.ContainerPort{ContainerPort: choose(in.ListenPort), Name: cmp.Or(in.portName, unique("breakwater-tls", maxPortName, in.portNameTaken))}
	in.admin = corev1.ContainerPort{ContainerPort: choose(in.AdminPort), Name: unique(sidecarName, maxPortName, in.portNameTaken)}
	for _, n := range []int32{in.listen.ContainerPort, in.admin.ContainerPort} {
		if n == in.webhookPort || in.listsPort(func(p corev1.ContainerPort) bool { return isTCP(p.Protocol) && p.ContainerPort == n }) {
			return fmt.Errorf("%s already uses port %d; pass another to --listen-port or --admin-port", in.workload, n)
		}
	}
	return nil
}

// rewire moves the name of the webhook's port to the sidecar, and has the
// Service target that name. A Service looks a name up in each pod, so old and
// new pods both serve during the rollout.
func (in *injection) rewire() error {
	in.servicePortNode.Get("targetPort").Set(in.listen.Name)
	for _, other := range in.others {
		if in.servicePort.TargetPort.StrVal == "" && other.findContainer("") == nil && other.portNode != nil && other.portName != in.listen.Name {
			return fmt.Errorf("%s also selects %s, whose pods would leave it; give port %d the same name in both workloads", in.service, other.workload, in.webhookPort)
		}
	}
	if in.pod.HostNetwork || in.listsPort(func(p corev1.ContainerPort) bool { return p.ContainerPort == in.webhookPort && p.HostPort != 0 }) {
		in.note("calls to the webhook's port on the node do not pass through the sidecar; only calls to %s do", in.service)
	}
	if err := in.keepOtherPortsDirect(); err != nil {
		return err
	}
	name := in.portName
	if name == "" {
		in.note("port %d of %s has no name, so pods that run without the sidecar leave the Service until new ones are ready. "+
			"On a live cluster, name the port and roll that out first", in.webhookPort, in.workload)
		return nil
	}
	direct := unique(strings.TrimRight(name[:min(len(name), maxPortName-len("-direct"))], "-")+"-direct", maxPortName, in.portNameTaken)
	in.portNode.Get("name").Set(direct)
	// The kubelet looks a name up in the probed container alone.
	for _, handler := range [][]string{{"startupProbe"}, {"livenessProbe"}, {"readinessProbe"}, {"lifecycle", "postStart"}, {"lifecycle", "preStop"}} {
		for _, action := range []string{"httpGet", "tcpSocket"} {
			if port := in.webhookNode.Get(handler...).Get(action, "port"); port.Value == name {
				port.Set(in.webhookPort)
			}
		}
	}
	return nil
}

// keepOtherPortsDirect keeps other Service ports from following the name to the sidecar.
func (in *injection) keepOtherPortsDirect() error {
	for _, service := range filter(in.all("", "Service"), func(o *yamldoc.Object) bool { return in.selects(o.Get("spec", "selector").Strings()) }) {
		spec, err := specOf[corev1.ServiceSpec](service)
		if err != nil {
			return err
		}
		for i, port := range spec.Ports {
			to, node := targetOf(port), service.Get("spec", "ports", strconv.Itoa(i))
			if !isTCP(port.Protocol) || to.IntVal != in.webhookPort && to.String() != in.portName || node.Node == in.servicePortNode.Node {
				continue
			}
			if port.TargetPort.StrVal != "" {
				node.Get("targetPort").Set(in.webhookPort)
			}
			in.note("port %d of %s still leads straight to the webhook", port.Port, service)
		}
	}
	return nil
}

// meshPorts matches the annotations with which Istio, Linkerd, Kuma and Consul list a pod's inbound ports.
var meshPorts = regexp.MustCompile(`(?i)(inbound|opaque)-?ports$`)

// openFirewalls has each rule for the webhook's port hold for the sidecar's too.
// A rule that gives the port by name follows the name.
func (in *injection) openFirewalls() (err error) {
	listen := in.listen.ContainerPort
	in.note("reviews now reach the pod on port %d, not %d. Open it in any firewall or policy that is not in these manifests, or pass --listen-port with one that is open; "+
		"a private GKE control plane reaches only 443 and 10250", listen, in.webhookPort)
	annotations := []yamldoc.Node{in.podMeta.Get("annotations")}
	for _, o := range in.named("Namespace", in.namespace) {
		annotations = append(annotations, o.Get("metadata", "annotations"))
	}
	for _, n := range annotations {
		for key, ports := range n.Strings() {
			if meshPorts.MatchString(key) && lists(ports, in.webhookPort) && !lists(ports, listen) {
				n.Get(key).Set(fmt.Sprint(ports, ",", listen))
			}
		}
	}
	for _, o := range in.all(networkingv1.GroupName, "NetworkPolicy") {
		err = errors.Join(err, in.extendPolicy(o, listen))
	}
	return err
}

// lists reads a list such as "443, 9000-9500".
func lists(ports string, port int32) bool {
	return slices.ContainsFunc(strings.Split(ports, ","), func(entry string) bool {
		bounds := strings.Split(entry, "-")
		low, _ := strconv.Atoi(strings.TrimSpace(bounds[0])) // a name or a star is zero
		high, _ := strconv.Atoi(strings.TrimSpace(bounds[len(bounds)-1]))
		return low <= int(port) && int(port) <= high
	})
}

func (in *injection) extendPolicy(policy *yamldoc.Object, listen int32) error {
	spec, err := specOf[networkingv1.NetworkPolicySpec](policy)
	if err != nil {
		return err
	}
	selector, err := metav1.LabelSelectorAsSelector(&spec.PodSelector)
	if err != nil {
		return fmt.Errorf("%s is not valid: %w", policy, err)
	}
	for i, rule := range spec.Ingress {
		if selector.Matches(in.podLabels()) && admits(rule, in.webhookPort) && !admits(rule, listen) {
			policy.Get("spec", "ingress", strconv.Itoa(i), "ports").Add(networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(listen))})
		}
	}
	return nil
}

func admits(rule networkingv1.NetworkPolicyIngressRule, number int32) bool {
	return slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool {
		return (p.Protocol == nil || isTCP(*p.Protocol)) &&
			(p.Port == nil || p.Port.IntVal == number || p.EndPort != nil && p.Port.IntVal <= number && number <= *p.EndPort)
	})
}
