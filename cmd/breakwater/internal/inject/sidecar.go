package inject

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/breakwater/breakwater/config/yamldoc"
	"github.com/breakwater/breakwater/deploy"
	"github.com/breakwater/breakwater/proxy/memory"
)

const (
	sidecarName = "breakwater"
	configDir   = "/etc/breakwater/config"
	tlsDir      = "/etc/breakwater/tls"
	// imageUser is the one that the image runs as.
	imageUser = 65532
	// webhookSleep outlasts the example config's shutdown.delay plus shutdown.timeout.
	webhookSleep = 26
	// maxDelay is ample, in seconds, for a pod to leave its Service.
	maxDelay = 60
)

// builtIn ignores errors, since every test reads these files.
func builtIn(name string) yamldoc.File {
	data, _ := deploy.Files.ReadFile("sidecar/" + name)
	file, _ := yamldoc.Parse(string(data))
	return file
}

// addSidecar takes the container and its volumes from the kustomize component, so that both ways in add the same sidecar.
func (in *injection) addSidecar(cert *volume, configMap string) error {
	steps := builtIn("component/containers.yaml").Root().Children()
	sidecar, _ := yamldoc.Decode[corev1.Container](steps[len(steps)-1].Get("value"))
	volumes, _ := yamldoc.Decode[[]corev1.Volume](builtIn("component/pod.yaml").Root().Get("spec", "template", "spec", "volumes"))
	sidecar.Image, sidecar.Ports = in.Image, []corev1.ContainerPort{in.listen, in.admin}
	sidecar.LivenessProbe.HTTPGet.Port = intstr.FromString(in.admin.Name)
	sidecar.ReadinessProbe.HTTPGet.Port = intstr.FromString(in.admin.Name)
	// The user is left to the pod or the image where it can be, since OpenShift refuses one of our choosing.
	pod := cmp.Or(in.pod.SecurityContext, &corev1.PodSecurityContext{})
	if len(cert.secrets) == 0 && in.webhookUser() != 0 { // the key may be written for that user alone
		sidecar.SecurityContext.RunAsUser = new(in.webhookUser())
	} else if pod.RunAsUser != nil && *pod.RunAsUser == 0 {
		sidecar.SecurityContext.RunAsUser = new(int64(imageUser))
	}

	add := func(volume corev1.Volume) (name string) {
		volume.Name = unique(volume.Name, validation.DNS1123LabelMaxLength, func(name string) bool {
			return slices.ContainsFunc(in.pod.Volumes, func(v corev1.Volume) bool { return v.Name == name })
		})
		in.podNode.Get("volumes").Add(volume)
		return volume.Name
	}
	volumes[0].ConfigMap.Name = configMap
	settings, tls, run := &sidecar.VolumeMounts[0], &sidecar.VolumeMounts[1], &sidecar.VolumeMounts[2]
	settings.Name, run.Name = add(volumes[0]), add(volumes[1])
	// The whole volume is mounted, never a subPath, which would not see renewals.
	tls.Name = cert.Name
	if own, wasClosed := cert.readableCopy(); in.TLSSecret != "" || wasClosed && pod.FSGroup == nil {
		tls.Name = add(corev1.Volume{Name: "breakwater-tls", VolumeSource: own})
	}
	in.podNode.Get("containers").Add(sidecar)
	in.outliveSidecar()
	if in.needsCPULimit() {
		sidecar.Resources.Limits[corev1.ResourceCPU] = resource.MustParse(cpuLimit)
	}
	return in.resize(in.podNode.Get("containers", strconv.Itoa(len(in.pod.Containers))), sidecar, corev1.ResourceRequirements{})
}

// webhookUser is zero for root, and if the manifests do not give it.
func (in *injection) webhookUser() int64 {
	container, pod := cmp.Or(in.webhook.SecurityContext, &corev1.SecurityContext{}), cmp.Or(in.pod.SecurityContext, &corev1.PodSecurityContext{})
	return *cmp.Or(container.RunAsUser, pod.RunAsUser, new(int64))
}

func (in *injection) preStop() *corev1.LifecycleHandler {
	return cmp.Or(in.webhook.Lifecycle, &corev1.Lifecycle{}).PreStop
}

// outliveSidecar has the webhook serve for as long as the sidecar takes reviews, unless it has a hook of its own.
func (in *injection) outliveSidecar() {
	if in.preStop() == nil {
		grace := cmp.Or(in.pod.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
		in.webhookNode.Get("lifecycle", "preStop", "sleep", "seconds").Set(webhookSleep)
		in.podNode.Get("terminationGracePeriodSeconds").Set(*grace + webhookSleep)
	}
}

var sleepCommand = regexp.MustCompile(`\bsleep (\d{1,3})s?$`)

// ownSleep is how long the webhook's own hook sleeps, or zero. The sidecar listens
// for that long. With another hook it keeps its usual delay: a review that comes
// after the webhook has stopped would have failed with no sidecar too.
func (in *injection) ownSleep() (seconds int64) {
	if hook := in.preStop(); hook != nil && hook.Sleep != nil {
		seconds = hook.Sleep.Seconds
	} else if hook != nil && hook.Exec != nil {
		if match := sleepCommand.FindStringSubmatch(strings.Join(hook.Exec.Command, " ")); match != nil {
			seconds, _ = strconv.ParseInt(match[1], 10, 64) // three digits
		}
	}
	return min(seconds, maxDelay)
}

// cpuLimit is five times the request, and small enough to fit most quotas.
const cpuLimit = "500m"

var fitted = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

// Amounts is a flag that takes resources as `kubectl set resources` does.
type Amounts corev1.ResourceList

// Set adds to the amounts.
func (a *Amounts) Set(text string) error {
	if *a == nil {
		*a = Amounts{}
	}
	for entry := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(entry, "=")
		name := corev1.ResourceName(key)
		amount, err := resource.ParseQuantity(value)
		if err != nil || amount.Sign() <= 0 || !slices.Contains(fitted, name) && name != corev1.ResourceEphemeralStorage {
			return errors.New("write it like cpu=200m,memory=256Mi")
		}
		(*a)[name] = amount
	}
	return nil
}

// needsCPULimit reports whether a quota may demand one. A quota is often not in
// the manifests, but then shows in the webhook's own limit.
func (in *injection) needsCPULimit() bool {
	_, limited := in.webhook.Resources.Limits[corev1.ResourceCPU]
	return limited || slices.ContainsFunc(in.all("", "ResourceQuota"), func(o *yamldoc.Object) bool { return o.Get("spec", "hard", "limits.cpu").Exists() })
}

// resize gives the sidecar at this node the resources that were asked for. It had was before.
func (in *injection) resize(at yamldoc.Node, sidecar corev1.Container, was corev1.ResourceRequirements) error {
	now := corev1.ResourceRequirements{Requests: overlay(sidecar.Resources.Requests, in.Requests), Limits: overlay(sidecar.Resources.Limits, in.Limits)}
	for name, limit := range now.Limits {
		_, requestGiven := in.Requests[name]
		_, limitGiven := in.Limits[name]
		switch request := now.Requests[name]; {
		case request.Cmp(limit) <= 0:
		case !requestGiven:
			now.Requests[name] = limit
		case !limitGiven:
			now.Limits[name] = request
		default:
			return fmt.Errorf("--requests asks for more %s (%s) than --limits allows (%s)", name, &request, &limit)
		}
	}
	at.Get("resources").Set(now)
	if i := slices.IndexFunc(sidecar.Env, func(v corev1.EnvVar) bool { return v.Name == "GOMEMLIMIT" }); i >= 0 && !now.Limits.Memory().Equal(*sidecar.Resources.Limits.Memory()) {
		at.Get("env", strconv.Itoa(i), "value").Set(fmt.Sprint(int64(memory.OfContainer(now.Limits.Memory().Value()))>>20, "MiB"))
	}
	if in.pod.Resources != nil {
		in.growPod(was, now)
	}
	return nil
}

func overlay(defaults corev1.ResourceList, given Amounts) corev1.ResourceList {
	all := corev1.ResourceList{}
	maps.Copy(all, defaults)
	maps.Copy(all, given)
	return all
}

// growPod adds the sidecar's share to a pod that has one budget for all its containers, so that the webhook keeps its own.
func (in *injection) growPod(was, now corev1.ResourceRequirements) {
	for _, name := range fitted {
		grow := func(section string, amount, from, to resource.Quantity) {
			amount.Add(to)
			amount.Sub(from)
			in.podNode.Get("resources", section, string(name)).Set(&amount)
		}
		limit, limited := in.pod.Resources.Limits[name]
		request, requested := in.pod.Resources.Requests[name]
		if limited {
			grow("limits", limit, most(was, name), most(now, name))
		}
		// A pod's request defaults to its containers', or if they have none to its limit.
		if limited && !requested && !slices.ContainsFunc(in.containers(), func(c corev1.Container) bool { return new(most(c.Resources, name)).Sign() > 0 }) {
			request, requested = limit, true
		}
		if requested && limited && request.Equal(limit) { // it stays in the Guaranteed class
			grow("requests", request, most(was, name), most(now, name))
		} else if requested {
			grow("requests", request, was.Requests[name], now.Requests[name])
		}
	}
}

// most is a container's limit, or with none its request.
func most(r corev1.ResourceRequirements, name corev1.ResourceName) resource.Quantity {
	if limit, limited := r.Limits[name]; limited {
		return limit
	}
	return r.Requests[name]
}
