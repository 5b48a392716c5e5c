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

	container int
	// declared indexes the container's ports. It is -1 for one that is not listed.
	declared    int
	webhookPort int32
}

func (t *target) servicePort() corev1.ServicePort { return t.serviceSpec.Ports[t.portIndex] }
func (t *target) webhook() corev1.Container       { return t.pod.Containers[t.container] }
func (t *target) webhookPath() path               { return t.podPath.to("containers").at(t.container) }

func (in *injection) findTarget() error {
	for _, step := range []func() error{in.findService, in.findPort, in.findWorkload} {
		if err := step(); err != nil {
			return err
		}
	}
	in.namespace = cmp.Or(in.workload.Metadata.Namespace, in.namespace)
	return nil
}

func (in *injection) all(group, kind string) []*object {
	return filter(in.objects, func(o *object) bool { return o.Kind == kind && o.group() == group && o.inNamespace(in.namespace) })
}

func (in *injection) findService() (err error) {
	in.namespace = in.Namespace
	services := in.all("", "Service")
	named := filter(services, func(o *object) bool { return o.Metadata.Name == in.Service })
	switch {
	case len(named) == 0:
		return fmt.Errorf("there is no Service %q in the input%s; pass --service with one that it has (%s)",
			in.Service, inside(in.namespace), list(services, func(o *object) string { return o.Metadata.Name }))
	case len(named) > 1:
		return fmt.Errorf("there are %d Services named %q; pass --namespace with one of %s, or remove the copy",
			len(named), in.Service, list(named, func(o *object) string { return o.Metadata.Namespace }))
	}
	in.service, in.namespace = named[0], cmp.Or(named[0].Metadata.Namespace, in.namespace)
	in.serviceSpec, err = specOf[corev1.ServiceSpec](in.service)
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
	want = cmp.Or(want, "443")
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

func (in *injection) findWorkload() error {
	var selected []target
	for _, o := range in.objects {
		// A chart's test pods often carry the labels of what they test.
		if !o.inNamespace(in.namespace) || o.Kind == "Pod" && o.Metadata.Annotations["helm.sh/hook"] != nil {
			continue
		}
		candidate := in.target
		if err := candidate.readPod(o); err != nil {
			return err
		}
		if candidate.selects(in.serviceSpec.Selector) {
			selected = append(selected, candidate)
		}
	}
	name := func(t target) string { return t.workload.Kind + "/" + t.workload.Metadata.Name }
	chosen := filter(selected, func(t target) bool {
		return in.Workload == "" || in.Workload == t.workload.Metadata.Name || strings.EqualFold(in.Workload, name(t))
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
	return in.findContainer(in.Container)
}

// readPod leaves podLabels empty for a kind that runs no server.
func (t *target) readPod(o *object) (err error) {
	t.workload = o
	switch o.Kind {
	case "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "DeploymentConfig", "Rollout":
		spec, err := specOf[struct {
			Template corev1.PodTemplateSpec `json:"template"`
		}](o)
		t.podPath, t.podLabels, t.pod = path{"spec", "template", "spec"}, spec.Template.Labels, spec.Template.Spec
		return err
	case "Pod":
		t.podPath, t.podLabels = path{"spec"}, labels.Set{}
		for key, value := range o.Metadata.Labels {
			t.podLabels[key] = fmt.Sprint(value)
		}
		t.pod, err = specOf[corev1.PodSpec](o)
	}
	return err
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
