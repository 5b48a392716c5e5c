package inject

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	firstPort   = 9440
	maxPortName = 15
)

// ports are the sidecar's.
type ports struct{ listen, admin corev1.ContainerPort }

func (in *injection) portNameTaken(name string) bool {
	return slices.ContainsFunc(in.containers(), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.Name == name })
	})
}

func (in *injection) choosePorts() (ports, error) {
	if in.pod.HostNetwork && (in.ListenPort == 0 || in.AdminPort == 0 || in.CAFile == "") {
		return ports{}, fmt.Errorf("%s uses the node's network, whose ports and loopback other programs share; "+
			"pass --listen-port and --admin-port with ports that are free on every node, and --ca-file to verify the webhook", in.workload)
	}
	next := int32(firstPort - 1)
	choose := func(given uint16) int32 {
		if given != 0 {
			return int32(given)
		}
		next++
		for in.mentions(next) {
			next++
		}
		return next
	}
	chosen := ports{
		corev1.ContainerPort{ContainerPort: choose(in.ListenPort), Name: cmp.Or(in.webhookPortName(), unique("breakwater-tls", maxPortName, in.portNameTaken))},
		corev1.ContainerPort{ContainerPort: choose(in.AdminPort), Name: unique(sidecarName, maxPortName, in.portNameTaken)},
	}
	used := []corev1.ContainerPort{{ContainerPort: in.webhookPort}}
	for _, container := range in.containers() {
		used = append(used, container.Ports...)
	}
	for _, port := range used {
		if n := port.ContainerPort; isTCP(port.Protocol) && (n == chosen.listen.ContainerPort || n == chosen.admin.ContainerPort) {
			return ports{}, fmt.Errorf("%s already uses port %d; pass another to --listen-port or --admin-port", in.workload, n)
		}
	}
	return chosen, nil
}

// mentions looks everywhere in the pod, since a container need not list a port to listen on it.
func (in *injection) mentions(port int32) bool {
	return port == int32(in.ListenPort) || port == int32(in.AdminPort) ||
		holds(in.workload.get(in.podPath...), hasNumber(port)) || holds(in.service.get("spec"), hasNumber(port))
}

func hasNumber(number int32) func(string) bool {
	return func(text string) bool {
		return slices.Contains(strings.FieldsFunc(text, func(r rune) bool { return r < '0' || r > '9' }), strconv.Itoa(int(number)))
	}
}

// rewire moves the name of the webhook's port to the sidecar, and has the
// Service target that name. A Service looks a name up in each pod, so old and
// new pods both serve during the rollout.
func (in *injection) rewire(listen corev1.ContainerPort) error {
	in.service.set(path{"spec", "ports"}.at(in.portIndex).to("targetPort"), nodeOf(listen.Name))
	for _, other := range in.others {
		if in.servicePort().TargetPort.StrVal == "" && other.findContainer("") == nil && other.declared >= 0 && other.webhookPortName() != listen.Name {
			return fmt.Errorf("%s also selects %s, whose pods would leave it; give port %d the same name in both workloads", in.service, other.workload, in.webhookPort)
		}
	}
	if in.declared >= 0 && in.webhook().Ports[in.declared].HostPort != 0 || in.pod.HostNetwork {
		in.note("calls to the webhook's port on the node do not pass through the sidecar; only calls to %s do", in.service)
	}
	if err := in.keepOtherPortsDirect(); err != nil {
		return err
	}
	name := in.webhookPortName()
	if name == "" {
		return in.ask(NotRunning, fmt.Sprintf("port %d of %s has no name, so pods that are already running would leave the Service before new ones are ready; "+
			"name the port and roll that out first, or if the webhook is not running yet or has the sidecar already", in.webhookPort, in.workload))
	}
	direct := unique(strings.TrimRight(name[:min(len(name), maxPortName-len("-direct"))], "-")+"-direct", maxPortName, in.portNameTaken)
	in.workload.set(in.webhookPath().to("ports").at(in.declared).to("name"), nodeOf(direct))
	// The kubelet looks a name up in the probed container alone.
	for _, handler := range []path{{"startupProbe"}, {"livenessProbe"}, {"readinessProbe"}, {"lifecycle", "postStart"}, {"lifecycle", "preStop"}} {
		for _, action := range []string{"httpGet", "tcpSocket"} {
			if at := in.webhookPath().to(handler...).to(action, "port"); in.workload.get(at...).Value == name {
				in.workload.set(at, nodeOf(in.webhookPort))
			}
		}
	}
	return nil
}

// keepOtherPortsDirect keeps other Service ports from following the name to the sidecar.
func (in *injection) keepOtherPortsDirect() error {
	for _, service := range filter(in.all("", "Service"), func(o *object) bool { return in.selects(stringsOf(o.get("spec", "selector"))) }) {
		spec, err := decode[corev1.ServiceSpec](service, "spec")
		if err != nil {
			return err
		}
		for i, port := range spec.Ports {
			if !isTCP(port.Protocol) || !in.isWebhookPort(targetOf(port)) || service == in.service && i == in.portIndex {
				continue
			}
			if port.TargetPort.StrVal != "" {
				service.set(path{"spec", "ports"}.at(i).to("targetPort"), nodeOf(in.webhookPort))
			}
			in.note("port %d of %s still leads straight to the webhook", port.Port, service)
		}
	}
	return nil
}
