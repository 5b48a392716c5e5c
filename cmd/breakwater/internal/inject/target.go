package inject

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const httpsPort = 443

// templates says where each kind that runs servers has its pod.
var templates = map[string]path{
	"Deployment": {"spec", "template"}, "StatefulSet": {"spec", "template"}, "DaemonSet": {"spec", "template"}, "ReplicaSet": {"spec", "template"},
	"ReplicationController": {"spec", "template"}, "DeploymentConfig": {"spec", "template"}, "Rollout": {"spec", "template"}, "Pod": {},
}

// target is the way from the Service to the webhook, before any edit.
type target struct {
	service     *object
	servicePort corev1.ServicePort
	portIndex   int
	// namespace is empty if neither the manifests nor the flags give one.
	namespace string

	workload  *object
	podPath   path
	podLabels labels.Set
	pod       corev1.PodSpec
	// others are the workloads that the Service also selects.
	others []target

	webhook     corev1.Container
	webhookPath path
	webhookPort int32
	// portPath is nil if the container does not list the port, and portName may be empty if it does.
	portPath path
	portName string
}

func (t *target) containers() []corev1.Container {
	return slices.Concat(t.pod.InitContainers, t.pod.Containers)
}

func (in *injection) all(group, kind string) []*object {
	return filter(in.objects, func(o *object) bool { return o.kind == kind && o.group == group && o.inNamespace(in.namespace) })
}

func (in *injection) findTarget() error {
	in.namespace = in.Namespace
	services := in.all("", "Service")
	named := filter(services, func(o *object) bool { return o.name == in.Service })
	switch {
	case len(named) == 0:
		return fmt.Errorf("there is no Service %q in the input; check --namespace, or pass --service with one that it has (%s)",
			in.Service, list(services, func(o *object) string { return o.name }))
	case len(named) > 1:
		return fmt.Errorf("there are %d Services named %q; pass --namespace with one of %s, or remove the copy",
			len(named), in.Service, list(named, func(o *object) string { return o.namespace }))
	}
	in.service, in.namespace = named[0], cmp.Or(named[0].namespace, in.namespace)
	spec, err := decode[corev1.ServiceSpec](in.service, "spec")
	switch {
	case err != nil:
		return err
	case len(spec.Selector) == 0:
		return fmt.Errorf("%s has no selector, so it leads to no pod; pass --service with one that does", in.service)
	case spec.ClusterIP == corev1.ClusterIPNone:
		return fmt.Errorf("%s is headless, so its callers dial the webhook's own port and would miss a sidecar; pass --service with one that has a cluster IP", in.service)
	}
	number := func(p corev1.ServicePort) string { return strconv.Itoa(int(p.Port)) }
	tcp, want := filter(spec.Ports, func(p corev1.ServicePort) bool { return isTCP(p.Protocol) }), cmp.Or(in.Port, strconv.Itoa(httpsPort))
	in.portIndex = slices.IndexFunc(spec.Ports, func(p corev1.ServicePort) bool {
		return isTCP(p.Protocol) && (p.Name == want || number(p) == want || in.Port == "" && len(tcp) == 1)
	})
	if in.portIndex < 0 {
		return fmt.Errorf("%s has no TCP port %q; pass --port with the one that takes reviews (%s)", in.service, want, list(tcp, number))
	}
	in.servicePort = spec.Ports[in.portIndex]
	return in.findWorkload(spec.Selector)
}

func isTCP(protocol corev1.Protocol) bool { return protocol == "" || protocol == corev1.ProtocolTCP }

// targetOf fills in the default, which is the Service's own port.
func targetOf(port corev1.ServicePort) intstr.IntOrString {
	if port.TargetPort.StrVal == "" && port.TargetPort.IntVal == 0 {
		return intstr.FromInt32(port.Port)
	}
	return port.TargetPort
}

func (t *target) selects(selector map[string]string) bool {
	return len(selector) > 0 && labels.SelectorFromSet(selector).Matches(t.podLabels)
}

func (in *injection) findWorkload(selector labels.Set) (err error) {
	var selected []target
	for _, o := range in.objects {
		template, runsPods := templates[o.kind]
		// A chart's test pods often carry the labels of what they test.
		if !runsPods || !o.inNamespace(in.namespace) || o.kind == "Pod" && o.get("metadata", "annotations", "helm.sh/hook").Kind != 0 {
			continue
		}
		candidate := in.target
		candidate.workload, candidate.namespace = o, cmp.Or(o.namespace, in.namespace)
		candidate.podPath, candidate.podLabels = template.to("spec"), stringsOf(o.get(template.to("metadata", "labels")...))
		if !candidate.selects(selector) {
			continue
		}
		if candidate.pod, err = decode[corev1.PodSpec](o, candidate.podPath...); err != nil {
			return err
		}
		selected = append(selected, candidate)
	}
	name := func(t target) string { return t.workload.kind + "/" + t.workload.name }
	chosen := filter(selected, func(t target) bool {
		return in.Workload == "" || in.Workload == t.workload.name || strings.EqualFold(in.Workload, name(t))
	})
	// Pods that lack a named port are not among that port's endpoints.
	if serving := filter(chosen, func(t target) bool { return t.findContainer("") == nil }); len(serving) > 0 && in.servicePort.TargetPort.StrVal != "" {
		chosen = serving
	}
	switch {
	case len(selected) == 0:
		return fmt.Errorf("%s selects %q, and no workload of its namespace has those labels on its pods; pipe in the workload with it",
			in.service, selector.String())
	case len(chosen) != 1:
		return fmt.Errorf("%s selects %s; pass --workload with one of them", in.service, list(selected, name))
	}
	in.target = chosen[0]
	in.others = filter(selected, func(t target) bool { return t.workload != in.workload })
	return in.findContainer(in.Container)
}

// findContainer takes the name of the container to fall back on, if none lists the port.
func (t *target) findContainer(name string) error {
	want := targetOf(t.servicePort)
	for i, container := range t.pod.Containers {
		for j, port := range container.Ports {
			if isTCP(port.Protocol) && (want.Type == intstr.String && port.Name == want.StrVal || want.Type == intstr.Int && port.ContainerPort == want.IntVal) {
				t.webhook, t.webhookPath = container, t.podPath.to("containers").at(i)
				t.webhookPort, t.portName, t.portPath = port.ContainerPort, port.Name, t.webhookPath.to("ports").at(j)
				return nil
			}
		}
	}
	if want.Type == intstr.String {
		return fmt.Errorf("%s targets a port named %q, which no container of %s has; name it there, or pass --port for another", t.service, want.StrVal, t.workload)
	}
	i := slices.IndexFunc(t.pod.Containers, func(c corev1.Container) bool { return c.Name == name || name == "" && len(t.pod.Containers) == 1 })
	if i < 0 {
		return fmt.Errorf("no container of %s lists port %d; pass --container with the one that listens there (%s)",
			t.workload, want.IntVal, list(t.pod.Containers, func(c corev1.Container) string { return c.Name }))
	}
	t.webhook, t.webhookPath, t.webhookPort = t.pod.Containers[i], t.podPath.to("containers").at(i), want.IntVal
	return nil
}
