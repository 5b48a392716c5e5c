package doctor

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"

	core "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

const systemRoots = "/etc/ssl/certs"

// rootDirs hold a node's CA roots. kubeadm and RKE2 mount them unasked.
func rootDirs() []string {
	return []string{systemRoots, "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/ca-certificates", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates"}
}

// readPod reports whether a Pod, or a workload's template, runs the program.
func (p *process) readPod(o object, program string) (bool, error) {
	var workload struct {
		Spec struct{ Template core.PodTemplateSpec }
	}
	err := yaml.Unmarshal(o.json, &workload)
	if o.Kind == "Pod" {
		err = yaml.Unmarshal(o.json, &workload.Spec.Template)
	}
	if err != nil {
		return false, err
	}
	pod := &workload.Spec.Template.Spec
	at := slices.IndexFunc(pod.Containers, func(c core.Container) bool {
		return c.Name == program || slices.ContainsFunc(slices.Concat(c.Command, c.Args), func(word string) bool { return filepath.Base(word) == program && word[0] != '-' })
	})
	if at < 0 {
		return false, nil
	}
	c := pod.Containers[at]
	p.pod, p.confined, p.workDir, p.writable, p.user = pod, true, c.WorkingDir, []string{}, userOf(pod, c)
	p.mountAdvice = "mount its folder; on a kubeadm cluster, with apiServer.extraVolumes"
	for _, env := range c.Env {
		if env.ValueFrom == nil {
			p.env[env.Name] = p.expand(env.Value)
		}
	}
	for _, m := range c.VolumeMounts {
		found := mount{inside: m.MountPath}
		if i := slices.IndexFunc(pod.Volumes, func(v core.Volume) bool { return v.Name == m.Name }); i >= 0 {
			if volume := pod.Volumes[i]; volume.HostPath != nil {
				found.host = filepath.Join(volume.HostPath.Path, m.SubPath)
			} else {
				found.remote = volume.EmptyDir == nil || len(pod.InitContainers) > 0
			}
		}
		if p.mounts = append(p.mounts, found); !m.ReadOnly {
			p.writable = append(p.writable, m.MountPath)
		}
	}
	p.setCommand(slices.Concat(c.Command, c.Args))
	return true, nil
}

// userOf takes an image that names no user to run as root, as kube-apiserver's does.
func userOf(pod *core.PodSpec, c core.Container) *account {
	shared, own := cmp.Or(pod.SecurityContext, &core.PodSecurityContext{}), cmp.Or(c.SecurityContext, &core.SecurityContext{})
	root := new(int64(0))
	a := &account{
		uid:  *cmp.Or(own.RunAsUser, shared.RunAsUser, root),
		gids: append([]int64{*cmp.Or(own.RunAsGroup, shared.RunAsGroup, root)}, shared.SupplementalGroups...),
	}
	if shared.FSGroup != nil {
		a.gids = append(a.gids, *shared.FSGroup)
	}
	capabilities := cmp.Or(own.Capabilities, &core.Capabilities{})
	overrides := func(c core.Capability) bool { return c == "ALL" || c == "DAC_OVERRIDE" || c == "DAC_READ_SEARCH" }
	if a.uid == 0 && (!slices.ContainsFunc(capabilities.Drop, overrides) || slices.ContainsFunc(capabilities.Add, overrides)) {
		return nil
	}
	return a
}

// readKubeadm makes of a ClusterConfiguration the pod that kubeadm would.
func (p *process) readKubeadm(file string, data []byte) error {
	var cluster struct {
		CertificatesDir string
		APIServer       struct {
			ExtraArgs    json.RawMessage
			ExtraEnvs    []core.EnvVar
			ExtraVolumes []struct{ HostPath, MountPath string }
		}
	}
	if err := yaml.Unmarshal(data, &cluster); err != nil {
		return invalid(file, "ClusterConfiguration", err)
	}
	p.pod, p.confined, p.mountAdvice = &core.PodSpec{HostNetwork: true}, true, "add its folder to apiServer.extraVolumes"
	p.mountSame(append(rootDirs(), cmp.Or(cluster.CertificatesDir, "/etc/kubernetes/pki"))...)
	for _, volume := range cluster.APIServer.ExtraVolumes {
		p.mounts = append(p.mounts, mount{inside: volume.MountPath, host: volume.HostPath})
	}
	for _, env := range cluster.APIServer.ExtraEnvs {
		p.env[env.Name] = env.Value
	}
	// extraArgs is a list from v1beta4, and a map before.
	var list []struct{ Name, Value string }
	var byName map[string]string
	if args := cluster.APIServer.ExtraArgs; yaml.Unmarshal(args, &list) != nil {
		if err := yaml.Unmarshal(args, &byName); err != nil {
			return invalid(file, "ClusterConfiguration", err)
		}
	}
	for _, arg := range list {
		p.setFlag(arg.Name, arg.Value)
	}
	for name, value := range byName {
		p.setFlag(name, value)
	}
	return nil
}
