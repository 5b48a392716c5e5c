package inject

import (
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

func (in *injection) extendPolicy(policy *object, listen int32) error {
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
