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

// target is the way from the Service to the webhook, before any edit.
type target struct {
	service     *object
	serviceSpec corev1.ServiceSpec
	portIndex   int
	// namespace is empty if neither the manifests nor the flags give one.
	namespace string

	workload  *object
	podPath   path
	podLabels labels.Set
	pod       corev1.PodSpec
	// others are the workloads that the Service also selects.
	others []target

	container int
	// declared indexes the container's ports. It is -1 for one that is not listed.
	declared    int
	webhookPort int32
}

func (t *target) servicePort() corev1.ServicePort { return t.serviceSpec.Ports[t.portIndex] }
func (t *target) webhook() corev1.Container       { return t.pod.Containers[t.container] }
func (t *target) webhookPath() path               { return t.podPath.to("containers").at(t.container) }

func (t *target) containers() []corev1.Container {
	return slices.Concat(t.pod.InitContainers, t.pod.Containers)
}

// webhookPortName is empty if the port has none.
func (t *target) webhookPortName() string {
	if t.declared < 0 {
		return ""
	}
	return t.webhook().Ports[t.declared].Name
}

func (t *target) isWebhookPort(port intstr.IntOrString) bool {
	return port.IntVal == t.webhookPort || port.StrVal != "" && port.StrVal == t.webhookPortName()
}

func (in *injection) findTarget() error {
	for _, step := range []func() error{in.findService, in.findPort, in.findWorkload} {
		if err := step(); err != nil {
			return err
		}
	}
	in.namespace = cmp.Or(in.workload.namespace, in.namespace)
	return nil
}

func (in *injection) all(group, kind string) []*object {
	return filter(in.objects, func(o *object) bool { return o.kind == kind && o.group == group && o.inNamespace(in.namespace) })
}

func (in *injection) findService() (err error) {
	in.namespace = in.Namespace
	services := in.all("", "Service")
	named := filter(services, func(o *object) bool { return o.name == in.Service })
	switch {
	case len(named) == 0:
		return fmt.Errorf("there is no Service %q in the input%s; pass --service with one that it has (%s)",
			in.Service, inside(in.namespace), list(services, func(o *object) string { return o.name }))
	case len(named) > 1:
		return fmt.Errorf("there are %d Services named %q; pass --namespace with one of %s, or remove the copy",
			len(named), in.Service, list(named, func(o *object) string { return o.namespace }))
	}
	in.service, in.namespace = named[0], cmp.Or(named[0].namespace, in.namespace)
	in.serviceSpec, err = decode[corev1.ServiceSpec](in.service, "spec")
	switch {
	case err != nil:
		return err
	case len(in.serviceSpec.Selector) == 0:
		return fmt.Errorf("%s has no selector, so it leads to no pod; pass --service with one that does", in.service)
	case in.serviceSpec.ClusterIP == corev1.ClusterIPNone:
		return fmt.Errorf("%s is headless, so its callers dial the webhook's own port and would miss a sidecar; pass --service with one that has a cluster IP", in.service)
	}
	return nil
}

func isTCP(protocol corev1.Protocol) bool { return protocol == "" || protocol == corev1.ProtocolTCP }

func (in *injection) findPort() error {
	ports, want := filter(in.serviceSpec.Ports, func(p corev1.ServicePort) bool { return isTCP(p.Protocol) }), in.Port
	if want == "" && len(ports) == 1 {
		want = strconv.Itoa(int(ports[0].Port))
	}
	want = cmp.Or(want, strconv.Itoa(httpsPort))
	in.portIndex = slices.IndexFunc(in.serviceSpec.Ports, func(p corev1.ServicePort) bool {
		return isTCP(p.Protocol) && (p.Name == want || strconv.Itoa(int(p.Port)) == want)
	})
	if in.portIndex < 0 {
		return fmt.Errorf("%s has no TCP port %q; pass --port with the one that takes reviews (%s)",
			in.service, want, list(ports, func(p corev1.ServicePort) string { return strconv.Itoa(int(p.Port)) }))
	}
	return nil
}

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

func (in *injection) findWorkload() (err error) {
	var selected []target
	for _, o := range in.objects {
		// A chart's test pods often carry the labels of what they test.
		if !o.inNamespace(in.namespace) || o.kind == "Pod" && o.get("metadata", "annotations", "helm.sh/hook").Kind != 0 {
			continue
		}
		candidate := in.target
		if template, runsPods := templates[o.kind]; runsPods {
			candidate.workload, candidate.podPath = o, template.to("spec")
			candidate.podLabels = stringsOf(o.get(template.to("metadata", "labels")...))
		}
		if !candidate.selects(in.serviceSpec.Selector) {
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
	if serving := filter(chosen, func(t target) bool { return t.findContainer("") == nil }); len(serving) > 0 && in.servicePort().TargetPort.StrVal != "" {
		chosen = serving
	}
	switch {
	case len(selected) == 0:
		return fmt.Errorf("%s selects %q, and no workload in the input%s has those labels on its pods; pipe in the workload with it",
			in.service, labels.Set(in.serviceSpec.Selector).String(), inside(in.namespace))
	case len(chosen) != 1:
		return fmt.Errorf("%s selects %s; pass --workload with one of them", in.service, list(selected, name))
	}
	in.target = chosen[0]
	in.others = filter(selected, func(t target) bool { return t.workload != in.workload })
	return in.findContainer(in.Container)
}

// templates says where each kind that runs servers has its pod.
var templates = map[string]path{
	"Deployment": {"spec", "template"}, "StatefulSet": {"spec", "template"}, "DaemonSet": {"spec", "template"}, "ReplicaSet": {"spec", "template"},
	"ReplicationController": {"spec", "template"}, "DeploymentConfig": {"spec", "template"}, "Rollout": {"spec", "template"}, "Pod": {},
}

// findContainer takes the name of the container to fall back on, if none lists the port.
func (t *target) findContainer(name string) error {
	want := targetOf(t.servicePort())
	for i, container := range t.pod.Containers {
		for j, port := range container.Ports {
			if isTCP(port.Protocol) && (want.Type == intstr.String && port.Name == want.StrVal || want.Type == intstr.Int && port.ContainerPort == want.IntVal) {
				t.container, t.declared, t.webhookPort = i, j, port.ContainerPort
				return nil
			}
		}
	}
	if want.Type == intstr.String {
		return fmt.Errorf("%s targets a port named %q, which no container of %s has; name it there, or pass --port for another", t.service, want.StrVal, t.workload)
	}
	t.declared, t.webhookPort = -1, want.IntVal
	t.container = slices.IndexFunc(t.pod.Containers, func(c corev1.Container) bool { return c.Name == name || name == "" && len(t.pod.Containers) == 1 })
	if t.container < 0 {
		return fmt.Errorf("no container of %s lists port %d; pass --container with the one that listens there (%s)",
			t.workload, want.IntVal, list(t.pod.Containers, func(c corev1.Container) string { return c.Name }))
	}
	return nil
}
