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
)

// meshPorts matches the annotations with which Istio, Linkerd, Kuma and Consul list a pod's inbound ports.
var meshPorts = regexp.MustCompile(`(?i)(inbound|opaque)-?ports$`)

// openFirewalls has each rule for the webhook's port hold for the sidecar's too.
// A rule that gives the port by name follows the name.
func (in *injection) openFirewalls() (err error) {
	listen := in.listen.ContainerPort
	in.note("reviews now reach the pod on port %d, not %d. Open it in any firewall or policy that is not in these manifests, or pass --listen-port with one that is open; "+
		"a private GKE control plane reaches only 443 and 10250", listen, in.webhookPort)
	in.extendPortLists(in.workload, templates[in.workload.kind].to("metadata", "annotations"), listen)
	for _, o := range filter(in.all("", "Namespace"), func(o *object) bool { return o.name == in.namespace }) {
		in.extendPortLists(o, path{"metadata", "annotations"}, listen)
	}
	for _, o := range in.all(networkingv1.GroupName, "NetworkPolicy") {
		err = errors.Join(err, in.extendPolicy(o, listen))
	}
	return err
}

func (in *injection) extendPortLists(o *object, at path, listen int32) {
	for key, ports := range stringsOf(o.get(at...)) {
		if meshPorts.MatchString(key) && lists(ports, in.webhookPort) && !lists(ports, listen) {
			o.set(at.to(key), nodeOf(fmt.Sprint(ports, ",", listen)))
		}
	}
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
	spec, err := decode[networkingv1.NetworkPolicySpec](policy, "spec")
	if err != nil {
		return err
	}
	selector, err := metav1.LabelSelectorAsSelector(&spec.PodSelector)
	if err != nil {
		return fmt.Errorf("%s is not valid: %w", policy, err)
	}
	for i, rule := range spec.Ingress {
		if selector.Matches(in.podLabels) && admits(rule, in.webhookPort) && !admits(rule, listen) {
			policy.add(path{"spec", "ingress"}.at(i).to("ports"), nodeOf(networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(listen))}))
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
