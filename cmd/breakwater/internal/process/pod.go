package process

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	core "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/config/yamldoc"
)

var hasKind = regexp.MustCompile(`(?m)(^|[{,])\s*["']?kind["']?\s*:`)

// IsManifest reports whether text holds Kubernetes objects.
func IsManifest(text []byte) bool { return hasKind.Match(text) }

// ParseYAML quotes nothing of the file in its error.
func ParseYAML(file string, data []byte) (yamldoc.File, error) {
	parsed, err := yamldoc.Parse(string(data))
	if err != nil {
		return nil, Invalid(file, "YAML file", cmp.Or(errors.Unwrap(err), err))
	}
	return parsed, nil
}

// Objects splits the text of a manifest.
func Objects(file string, data []byte) ([]*yamldoc.Object, error) {
	parsed, err := ParseYAML(file, data)
	objects, notObject := parsed.Objects()
	if notObject != nil {
		err = fmt.Errorf("%s: %w", file, notObject)
	}
	return objects, err
}

func (p *Process) readWorkload(data []byte, program string) error {
	objects, err := Objects(p.File, data)
	problem := fmt.Errorf("%s is not of kind Pod, nor any other that says how %s starts", p.File, program)
	for _, o := range objects {
		var pod core.PodTemplateSpec
		if template, runs := o.Pod(); !runs {
			continue
		} else if err := template.Unmarshal(&pod); err != nil {
			return Invalid(p.File, o.Kind+" manifest", err)
		}
		p.SetPod(&pod.Spec, program)
		if p.Pod != nil {
			return nil
		}
		problem = fmt.Errorf("%s has no %s container", p.File, program)
	}
	return cmp.Or(err, problem)
}

// SetPod takes the container that runs a program, if the pod has one.
func (p *Process) SetPod(pod *core.PodSpec, program string) {
	isProgram := func(word string) bool { return filepath.Base(word) == program && word[0] != '-' }
	containers := slices.Concat(pod.Containers, pod.InitContainers) // A sidecar may be either.
	at := slices.IndexFunc(containers, func(c core.Container) bool {
		return c.Name == program || slices.ContainsFunc(slices.Concat(c.Command, c.Args), isProgram)
	})
	if at < 0 {
		return
	}
	c, shared := containers[at], cmp.Or(pod.Resources, &core.ResourceRequirements{})
	p.Pod, p.MemoryMax = pod, cmp.Or(c.Resources.Limits.Memory().Value(), shared.Limits.Memory().Value())
	p.Sandbox = Sandbox{mounts: []mount{{inside: "/", absent: ErrNotMounted}}, workDir: c.WorkingDir, user: userOf(pod, c)}
	for _, m := range c.VolumeMounts {
		if i := slices.IndexFunc(pod.Volumes, func(v core.Volume) bool { return v.Name == m.Name }); i >= 0 {
			p.mounts = append(p.mounts, podMount(pod, pod.Volumes[i], m))
		}
	}
	for _, env := range c.Env {
		if env.ValueFrom == nil {
			p.Env[env.Name] = p.expand(env.Value)
		}
	}
	p.setCommand(slices.Concat(c.Command, c.Args))
}

func podMount(pod *core.PodSpec, v core.Volume, m core.VolumeMount) mount {
	found := mount{inside: m.MountPath, readOnly: m.ReadOnly || v.ConfigMap != nil || v.Secret != nil || v.Projected != nil}
	switch {
	case v.HostPath != nil:
		found.host = filepath.Join(v.HostPath.Path, m.SubPath)
	case v.EmptyDir != nil && len(pod.InitContainers) == 0: // Nothing fills it.
		found.absent, found.provided = ErrNotMounted, true
	default:
		found.absent, found.provided = ErrNotOnHost, true
	}
	return found
}

// userOf takes an image that names no user to run as root, as kube-apiserver's does.
func userOf(pod *core.PodSpec, c core.Container) account {
	shared, own := cmp.Or(pod.SecurityContext, &core.PodSecurityContext{}), cmp.Or(c.SecurityContext, &core.SecurityContext{})
	group := cmp.Or(own.RunAsGroup, shared.RunAsGroup, new(int64))
	a := account{uid: fmt.Sprint(*cmp.Or(own.RunAsUser, shared.RunAsUser, new(int64)))}
	for _, gid := range append([]int64{*group, *cmp.Or(shared.FSGroup, group)}, shared.SupplementalGroups...) {
		a.gids = append(a.gids, fmt.Sprint(gid))
	}
	capabilities := cmp.Or(own.Capabilities, &core.Capabilities{})
	overrides := func(c core.Capability) bool { return c == "ALL" || c == "DAC_OVERRIDE" || c == "DAC_READ_SEARCH" }
	a.demoted = slices.ContainsFunc(capabilities.Drop, overrides) && !slices.ContainsFunc(capabilities.Add, overrides)
	return a
}
