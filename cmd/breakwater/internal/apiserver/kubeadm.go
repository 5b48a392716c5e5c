package apiserver

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
)

// kubeadmConfig is what we read of all of kubeadm's kinds together, and of its ConfigMap.
type kubeadmConfig struct {
	withPatches
	Apply, Node     withPatches
	CertificatesDir string
	APIServer       struct {
		ExtraArgs    extraArgs
		ExtraEnvs    []core.EnvVar
		ExtraVolumes []extraVolume
	}
	Data struct{ ClusterConfiguration string }
}

type withPatches struct{ Patches struct{ Directory string } }

type extraVolume struct{ Name, HostPath, MountPath string }

// extraArgs is a list from v1beta4, and a map before.
type extraArgs []struct{ Name, Value string }

func (a *extraArgs) UnmarshalJSON(data []byte) error {
	var byName map[string]string
	if yaml.Unmarshal(data, &byName) != nil {
		return yaml.Unmarshal(data, (*[]struct{ Name, Value string })(a))
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		*a = append(*a, extraArgs{{name, byName[name]}}...)
	}
	return nil
}

func isKubeadm(o process.Object) bool {
	var c kubeadmConfig
	return slices.Contains([]string{"ClusterConfiguration", "InitConfiguration", "JoinConfiguration", "UpgradeConfiguration"}, o.Kind) ||
		o.Kind == "ConfigMap" && json.Unmarshal(o.JSON, &c) == nil && c.Data.ClusterConfiguration != ""
}

// readKubeadm makes the pod that kubeadm would, as far as webhooks are concerned.
func (s *Server) readKubeadm(objects []process.Object, patches string) error {
	var c kubeadmConfig
	for _, o := range objects {
		if !isKubeadm(o) {
			continue
		}
		if err := cmp.Or(json.Unmarshal(o.JSON, &c), yaml.Unmarshal([]byte(c.Data.ClusterConfiguration), &c)); err != nil {
			return process.Invalid(s.File, o.Kind, err)
		}
		c.Data.ClusterConfiguration = ""
	}
	s.Distribution = row(distro.Kubeadm)
	patches = cmp.Or(patches, beside(s.File, cmp.Or(c.Patches.Directory, c.Apply.Patches.Directory, c.Node.Patches.Directory)))
	container := core.Container{Name: program, Command: []string{program}, Env: c.APIServer.ExtraEnvs}
	given := func(prefix string) bool {
		return slices.ContainsFunc(container.Command, func(word string) bool { return strings.HasPrefix(word, "--"+prefix) })
	}
	for _, arg := range c.APIServer.ExtraArgs {
		container.Command = append(container.Command, "--"+arg.Name+"="+arg.Value)
	}
	// With no patches the file may be a part of the whole, so kubeadm's default is not assumed.
	if patches != "" && !given("authorization-mode=") && !given(distro.AuthorizationConfigFlag+"=") {
		container.Command = append(container.Command, "--authorization-mode=Node,RBAC")
	}
	pod := hostPod(container, cmp.Or(c.CertificatesDir, s.Distribution.DataDir), c.APIServer.ExtraVolumes)
	if patches != "" {
		patched, err := applyPatches(pod, patches)
		if err != nil {
			return err
		}
		pod = patched
	}
	s.SetPod(&pod.Spec, program)
	return nil
}

// hostPod has the mounts that kubeadm and RKE2 make unasked, and then some more.
func hostPod(container core.Container, dataDir string, extra []extraVolume) *core.Pod {
	pod := &core.Pod{Spec: core.PodSpec{HostNetwork: true, SecurityContext: &core.PodSecurityContext{}}}
	volumes := []extraVolume{{"k8s-certs", dataDir, dataDir}}
	for _, dir := range distro.RootDirs() {
		volumes = append(volumes, extraVolume{"", dir, dir})
	}
	for _, v := range append(volumes, extra...) {
		name := cmp.Or(v.Name, v.MountPath)
		// An extra volume replaces one of kubeadm's that has its name.
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(old core.Volume) bool { return old.Name == name })
		container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, func(old core.VolumeMount) bool { return old.Name == name })
		pod.Spec.Volumes = append(pod.Spec.Volumes, core.Volume{Name: name, VolumeSource: core.VolumeSource{HostPath: &core.HostPathVolumeSource{Path: v.HostPath}}})
		container.VolumeMounts = append(container.VolumeMounts, core.VolumeMount{Name: name, MountPath: v.MountPath})
	}
	pod.Spec.Containers = []core.Container{container}
	return pod
}
