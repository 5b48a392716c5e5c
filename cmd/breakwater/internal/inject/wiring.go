package inject

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	firstPort   = 9440
	maxPortName = 15
)

// ports are the sidecar's.
type ports struct{ listen, admin corev1.ContainerPort }

func (in *injection) portNameTaken(name string) bool {
	return slices.ContainsFunc(slices.Concat(in.pod.InitContainers, in.pod.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.Name == name })
	})
}

// webhookPortName is empty if the port has none.
func (in *injection) webhookPortName() string {
	if in.declared < 0 {
		return ""
	}
	return in.webhook().Ports[in.declared].Name
}

func (in *injection) choosePorts() (ports, error) {
	if in.pod.HostNetwork && (in.ListenPort == 0 || in.AdminPort == 0 || in.CAFile == "") {
		return ports{}, fmt.Errorf("%s uses the node's network, whose ports and loopback other programs share; "+
			"pass --listen-port and --admin-port with ports that are free on every node, and --ca-file to verify the webhook", in.workload)
	}
	// A container need not list a port to listen on it, so avoid any that the pod so much as mentions.
	mentions := fmt.Sprint(flow(in.pod), " ", flow(in.serviceSpec), " ", in.ListenPort, " ", in.AdminPort)
	next := int32(firstPort)
	choose := func(given uint16) int32 {
		if given != 0 {
			return int32(given)
		}
		for regexp.MustCompile(fmt.Sprintf(`\b%d\b`, next)).MatchString(mentions) {
			next++
		}
		next++
		return next - 1
	}
	chosen := ports{
		corev1.ContainerPort{ContainerPort: choose(in.ListenPort), Name: cmp.Or(in.webhookPortName(), unique("breakwater-tls", maxPortName, in.portNameTaken))},
		corev1.ContainerPort{ContainerPort: choose(in.AdminPort), Name: unique(sidecarName, maxPortName, in.portNameTaken)},
	}
	used := []corev1.ContainerPort{{ContainerPort: in.webhookPort}}
	for _, container := range slices.Concat(in.pod.InitContainers, in.pod.Containers) {
		used = append(used, container.Ports...)
	}
	for _, port := range used {
		if n := port.ContainerPort; isTCP(port.Protocol) && (n == chosen.listen.ContainerPort || n == chosen.admin.ContainerPort) {
			return ports{}, fmt.Errorf("%s already uses port %d; pass another to --listen-port or --admin-port", in.workload, n)
		}
	}
	return chosen, nil
}

// rewire moves the name of the webhook's port to the sidecar, and has the
// Service target that name. A Service looks a name up in each pod, so old and
// new pods both serve during the rollout.
func (in *injection) rewire(sidecar ports) error {
	in.service.set(path{"spec", "ports"}.at(in.portIndex).to("targetPort"), sidecar.listen.Name)
	if name := in.webhookPortName(); name != "" {
		direct := unique(strings.TrimRight(name[:min(len(name), maxPortName-len("-direct"))], "-")+"-direct", maxPortName, in.portNameTaken)
		in.workload.set(in.webhookPath().to("ports").at(in.declared).to("name"), direct)
		in.keepProbesDirect(name)
	} else {
		in.warn("port %d of %s has no name, so pods that are already running leave the Service until new ones are ready; on a live cluster, give the port a name and roll that out first",
			in.webhookPort, in.workload)
	}
	if in.declared >= 0 && in.webhook().Ports[in.declared].HostPort != 0 || in.pod.HostNetwork {
		in.warn("calls to the webhook's port on the node do not pass through the sidecar; only calls to %s do", in.service)
	}
	return cmp.Or(in.keepOtherPortsDirect(), in.openPolicies(sidecar.listen.ContainerPort))
}

// keepProbesDirect gives the port by number, since the kubelet looks a name up
// in the probed container alone.
func (in *injection) keepProbesDirect(name string) {
	container := treeOf(in.webhook())
	for _, handler := range []path{{"startupProbe"}, {"livenessProbe"}, {"readinessProbe"}, {"lifecycle", "postStart"}, {"lifecycle", "preStop"}} {
		for _, action := range []string{"httpGet", "tcpSocket"} {
			if at := handler.to(action, "port"); at.in(container) == name {
				in.workload.set(in.webhookPath().to(at...), in.webhookPort)
			}
		}
	}
}

// keepOtherPortsDirect keeps other Service ports from following the name to the sidecar.
func (in *injection) keepOtherPortsDirect() error {
	for _, service := range in.all("", "Service") {
		spec, err := specOf[corev1.ServiceSpec](service)
		if err != nil {
			return err
		}
		for i, port := range spec.Ports {
			to := targetOf(port)
			byName := to.Type == intstr.String && to.StrVal == in.webhookPortName()
			if !in.selects(spec.Selector) || !isTCP(port.Protocol) || service == in.service && i == in.portIndex || !byName && to.IntVal != in.webhookPort {
				continue
			}
			if byName {
				service.set(path{"spec", "ports"}.at(i).to("targetPort"), in.webhookPort)
			}
			in.warn("port %d of %s still leads straight to the webhook", port.Port, service)
		}
	}
	return nil
}

// openPolicies admits to the sidecar whoever was admitted to the webhook. A rule
// that gives the port by name follows the name.
func (in *injection) openPolicies(listen int32) error {
	for _, policy := range in.objects {
		if !strings.HasSuffix(policy.Kind, "NetworkPolicy") || !policy.inNamespace(in.namespace) {
			continue
		}
		if policy.group() != networkingv1.GroupName {
			in.warn("%s was left alone; if it covers the webhook's pods, have it admit port %d", policy, listen)
			continue
		}
		spec, err := specOf[networkingv1.NetworkPolicySpec](policy)
		if err != nil {
			return err
		}
		if selector, err := metav1.LabelSelectorAsSelector(&spec.PodSelector); err != nil || !selector.Matches(in.podLabels) {
			continue
		}
		for i, rule := range spec.Ingress {
			if admits(rule, in.webhookPort) && !admits(rule, listen) {
				policy.add(path{"spec", "ingress"}.at(i).to("ports"), networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(listen))})
			}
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
