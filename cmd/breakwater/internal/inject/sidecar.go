package inject

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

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

// fromComponent reads the container and its volumes from the kustomize
// component, so that both ways in add the same sidecar.
func fromComponent() (container corev1.Container, volumes []corev1.Volume, err error) {
	var patch []struct {
		Path  string
		Value json.RawMessage
	}
	var pod struct {
		Spec struct{ Template corev1.PodTemplateSpec }
	}
	err = cmp.Or(readEmbedded("containers.yaml", &patch), readEmbedded("pod.yaml", &pod))
	for _, op := range patch {
		if strings.HasSuffix(op.Path, "/containers/-") {
			err = cmp.Or(err, json.Unmarshal(op.Value, &container))
		}
	}
	return container, pod.Spec.Template.Spec.Volumes, err
}

func readEmbedded[T any](name string, into *T) error {
	data, err := deploy.Files.ReadFile("sidecar/component/" + name)
	if err != nil {
		return err
	}
	return yaml.Unmarshal(data, into)
}

func (in *injection) addSidecar(cert certificate, ports ports, configMap string) error {
	sidecar, volumes, err := fromComponent()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(in.pod.InitContainers, func(c corev1.Container) bool { return c.Name == sidecarName }) {
		return fmt.Errorf("%s has an init container named %s; rename it", in.workload, sidecarName)
	}
	sidecar.Image, sidecar.Ports = in.Image, []corev1.ContainerPort{ports.listen, ports.admin}
	sidecar.LivenessProbe.HTTPGet.Port = intstr.FromString(ports.admin.Name)
	sidecar.ReadinessProbe.HTTPGet.Port = intstr.FromString(ports.admin.Name)
	in.chooseUser(sidecar.SecurityContext, cert)

	// The whole volume is mounted, never a subPath, which would not see renewals.
	mount := &sidecar.VolumeMounts[slices.IndexFunc(sidecar.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == tlsDir })]
	if cert.isNew {
		cert.volume.Name, mount.Name = "breakwater-tls", "breakwater-tls"
		volumes = append(volumes, cert.volume)
	}
	for _, volume := range volumes {
		own := &sidecar.VolumeMounts[slices.IndexFunc(sidecar.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name })]
		volume.Name = unique(volume.Name, validation.DNS1123LabelMaxLength, func(name string) bool {
			return slices.ContainsFunc(in.pod.Volumes, func(v corev1.Volume) bool { return v.Name == name })
		})
		if own.Name = volume.Name; own.MountPath == configDir {
			volume.ConfigMap.Name = configMap
		}
		in.workload.add(in.podPath.to("volumes"), volume)
	}
	if !cert.isNew {
		mount.Name = cert.volume.Name
	}
	in.workload.add(in.podPath.to("containers"), sidecar)
	return nil
}

// chooseUser leaves the user to the pod or the image where it can, since
// OpenShift refuses one of our choosing.
func (in *injection) chooseUser(sidecar *corev1.SecurityContext, cert certificate) {
	pod := cmp.Or(in.pod.SecurityContext, &corev1.PodSecurityContext{})
	if pod.RunAsUser != nil && *pod.RunAsUser == 0 {
		sidecar.RunAsUser = new(int64(imageUser))
	}
	if cert.volume.Secret != nil || cert.volume.Projected != nil {
		return
	}
	// The webhook or a driver writes the key, perhaps for its own user alone.
	switch user := cmp.Or(cmp.Or(in.webhook().SecurityContext, &corev1.SecurityContext{}).RunAsUser, pod.RunAsUser); {
	case user != nil && *user != 0:
		sidecar.RunAsUser = user
	default:
		in.warn("the sidecar runs as user %d, who must be able to read the key in volume %q", imageUser, cert.volume.Name)
	}
}

var sleepCommand = regexp.MustCompile(`\bsleep (\d{1,3})s?$`)

// outliveSidecar has the webhook serve for as long as the sidecar takes reviews.
// A preStop hook of the webhook's own is kept, and the sidecar's shutdown.delay
// is then returned to suit it.
func (in *injection) outliveSidecar() (delay string) {
	hook := cmp.Or(in.webhook().Lifecycle, &corev1.Lifecycle{}).PreStop
	if hook == nil {
		grace := cmp.Or(in.pod.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
		in.workload.set(in.webhookPath().to("lifecycle", "preStop"), corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: webhookSleep}})
		in.workload.set(in.podPath.to("terminationGracePeriodSeconds"), *grace+webhookSleep)
		return ""
	}
	if hook.Sleep != nil {
		return strconv.FormatInt(min(hook.Sleep.Seconds, maxDelay), 10) + "s"
	}
	if hook.Exec != nil {
		if match := sleepCommand.FindStringSubmatch(strings.Join(hook.Exec.Command, " ")); match != nil {
			seconds, _ := strconv.Atoi(match[1]) // three digits
			return strconv.Itoa(min(seconds, maxDelay)) + "s"
		}
	}
	in.warn("the webhook keeps its own preStop hook, whose length is not known, so the sidecar stops listening as soon as the pod is deleted; set shutdown.delay to that length with --overrides")
	return "0s"
}
