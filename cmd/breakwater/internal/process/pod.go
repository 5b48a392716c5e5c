package process

import (
	"cmp"
	"path/filepath"
	"slices"

	core "k8s.io/api/core/v1"
)

// SetPod takes the container that runs a program, and reports whether there is one.
func (p *Process) SetPod(pod *core.PodSpec, program string) bool {
	containers := slices.Concat(pod.Containers, pod.InitContainers) // A sidecar may be either.
	at := slices.IndexFunc(containers, func(c core.Container) bool {
		return c.Name == program || slices.ContainsFunc(slices.Concat(c.Command, c.Args), func(word string) bool { return filepath.Base(word) == program && word[0] != '-' })
	})
	if at < 0 {
		return false
	}
	c := containers[at]
	p.Pod, p.MemoryMax = pod, c.Resources.Limits.Memory().Value()
	if p.MemoryMax == 0 && pod.Resources != nil {
		p.MemoryMax = pod.Resources.Limits.Memory().Value()
	}
	p.Sandbox = Sandbox{Mounts: []Mount{{Inside: "/", absent: ErrNotMounted}}, workDir: c.WorkingDir, user: userOf(pod, c)}
	for _, m := range c.VolumeMounts {
		p.Mounts = append(p.Mounts, podMount(pod, m))
	}
	for _, env := range c.Env {
		if env.ValueFrom == nil {
			p.Env[env.Name] = p.expand(env.Value)
		}
	}
	p.setCommand(slices.Concat(c.Command, c.Args))
	return true
}

func podMount(pod *core.PodSpec, m core.VolumeMount) Mount {
	found := Mount{Inside: m.MountPath, ReadOnly: m.ReadOnly}
	switch i := slices.IndexFunc(pod.Volumes, func(v core.Volume) bool { return v.Name == m.Name }); {
	case i < 0:
		found.absent = ErrNotMounted
	case pod.Volumes[i].HostPath != nil:
		found.Host = filepath.Join(pod.Volumes[i].HostPath.Path, m.SubPath)
	case pod.Volumes[i].EmptyDir != nil && len(pod.InitContainers) == 0:
		found.absent, found.provided = ErrNotMounted, true
	default:
		v := pod.Volumes[i]
		found.absent, found.provided = ErrNotOnHost, true
		found.ReadOnly = m.ReadOnly || v.ConfigMap != nil || v.Secret != nil || v.Projected != nil
	}
	return found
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
