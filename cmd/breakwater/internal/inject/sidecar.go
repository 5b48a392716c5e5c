package inject

import (
	"cmp"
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
