package inject

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/breakwater/breakwater/config/yamldoc"
)

const httpsPort = 443

// target is the way from the Service to the webhook. Each value is as it was before any edit, and its node is where to edit it.
type target struct {
	service         *yamldoc.Object
	servicePort     corev1.ServicePort
	servicePortNode yamldoc.Node
	// namespace is empty if neither the manifests nor the flags give one.
	namespace string

	workload         *yamldoc.Object
	pod              corev1.PodSpec
	podNode, podMeta yamldoc.Node
	// others are the workloads that the Service also selects.
	others []target

	webhook     corev1.Container
	webhookNode yamldoc.Node
	webhookPort int32
	// portNode is nil if the container does not list the port, and portName may be empty if it does.
	portNode *yamldoc.Node
	portName string
}

func (t *target) containers() []corev1.Container {
	return slices.Concat(t.pod.InitContainers, t.pod.Containers)
}

func (t *target) podLabels() labels.Set { return t.podMeta.Get("labels").Strings() }

func (in *injection) findTarget(file yamldoc.File) (err error) {
	in.objects, err = file.Objects()
	if len(in.objects) == 0 {
		return cmp.Or(err, errors.New("standard input holds no Kubernetes object; pipe in the webhook's manifests"))
	}
	in.namespace = in.Namespace
	named := in.named("Service", in.Service)
	switch {
	case len(named) == 0:
		return fmt.Errorf("there is no Service %q in the input; check --namespace, or pass --service with one that it has (%s)",
			in.Service, list(in.all("", "Service"), func(o *yamldoc.Object) string { return o.Name }))
	case len(named) > 1:
		return fmt.Errorf("there are %d Services named %q; pass --namespace with one of %s, or remove the copy",
			len(named), in.Service, list(named, func(o *yamldoc.Object) string { return o.Namespace }))
	}
	in.service, in.namespace = named[0], cmp.Or(named[0].Namespace, in.namespace)
	spec, err := specOf[corev1.ServiceSpec](in.service)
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
	i := slices.IndexFunc(spec.Ports, func(p corev1.ServicePort) bool {
		return isTCP(p.Protocol) && (p.Name == want || number(p) == want || in.Port == "" && len(tcp) == 1)
	})
	if i < 0 {
		return fmt.Errorf("%s has no TCP port %q; pass --port with the one that takes reviews (%s)", in.service, want, list(tcp, number))
	}
	in.servicePort, in.servicePortNode = spec.Ports[i], in.service.Get("spec", "ports", strconv.Itoa(i))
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
	return len(selector) > 0 && labels.SelectorFromSet(selector).Matches(t.podLabels())
}

func (in *injection) findWorkload(selector labels.Set) (err error) {
	var selected []target
	for _, o := range filter(in.objects, in.isNear) {
		pod, runs := o.Pod()
		candidate := in.target
		candidate.workload, candidate.namespace = o, cmp.Or(o.Namespace, in.namespace)
		candidate.podNode, candidate.podMeta = pod.Get("spec"), pod.Get("metadata")
		// A chart's test pods often carry the labels of what they test.
		if !runs || !candidate.selects(selector) || o.Kind == "Pod" && candidate.podMeta.Get("annotations", "helm.sh/hook").Exists() {
			continue
		}
		candidate.pod, err = specOf[corev1.PodSpec](&yamldoc.Object{Node: pod, Kind: o.Kind, Name: o.Name})
		if err != nil {
			return err
		}
		selected = append(selected, candidate)
	}
	name := func(t target) string { return t.workload.Kind + "/" + t.workload.Name }
	chosen := filter(selected, func(t target) bool {
		return in.Workload == "" || in.Workload == t.workload.Name || strings.EqualFold(in.Workload, name(t))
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
				t.webhook, t.webhookNode = container, t.podNode.Get("containers", strconv.Itoa(i))
				t.webhookPort, t.portName, t.portNode = port.ContainerPort, port.Name, new(t.webhookNode.Get("ports", strconv.Itoa(j)))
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
	t.webhook, t.webhookNode, t.webhookPort = t.pod.Containers[i], t.podNode.Get("containers", strconv.Itoa(i)), want.IntVal
	return nil
}
