package apiserver

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/config/yamldoc"
)

// kubeadmConfig is what we read of all of kubeadm's kinds together.
type kubeadmConfig struct {
	withPatches
	Apply, Node     withPatches
	CertificatesDir string
	APIServer       struct {
		ExtraArgs    extraArgs
		ExtraEnvs    []core.EnvVar
		ExtraVolumes []extraVolume
	}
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
	for name, value := range byName {
		*a = append(*a, extraArgs{{name, value}}...)
	}
	return nil
}

// isKubeadms picks kubeadm's own kinds, and its ConfigMap.
func isKubeadms(o *yamldoc.Object) bool {
	kinds := []string{"ClusterConfiguration", "InitConfiguration", "JoinConfiguration", "UpgradeConfiguration"}
	return slices.Contains(kinds, o.Kind) || o.Get("data", "ClusterConfiguration").Value != ""
}

// readKubeadm makes the pod that kubeadm would, as far as webhooks are concerned.
func (s *Server) readKubeadm(objects []*yamldoc.Object, patches string) (err error) {
	var c kubeadmConfig
	for _, o := range objects {
		if isKubeadms(o) {
			err = cmp.Or(o.Unmarshal(&c), yaml.Unmarshal([]byte(o.Get("data", "ClusterConfiguration").Value), &c))
		}
		if err != nil {
			return process.Invalid(s.File, "kubeadm config", err)
		}
	}
	s.Distribution = distro.Kubeadm.Row()
	patches = cmp.Or(patches, beside(s.File, cmp.Or(c.Patches.Directory, c.Apply.Patches.Directory, c.Node.Patches.Directory)))
	command, authorizes := []string{program}, false
	for _, arg := range c.APIServer.ExtraArgs {
		command = append(command, "--"+arg.Name+"="+arg.Value)
		authorizes = authorizes || arg.Name == "authorization-mode" || arg.Name == AuthorizationConfigFlag
	}
	// With no patches the file may be a part of the whole, so kubeadm's default is not assumed.
	if patches != "" && !authorizes {
		command = append(command, "--authorization-mode=Node,RBAC")
	}
	container := core.Container{Name: program, Command: command, Env: c.APIServer.ExtraEnvs}
	pod := hostPod(container, cmp.Or(c.CertificatesDir, s.Distribution.DataDir), c.APIServer.ExtraVolumes)
	if patches != "" {
		err = applyPatches(pod, patches)
	}
	s.SetPod(&pod.Spec, program)
	return err
}

// hostPod has the mounts that kubeadm and RKE2 make unasked, and then some more.
func hostPod(container core.Container, dataDir string, extra []extraVolume) *core.Pod {
	pod := &core.Pod{Spec: core.PodSpec{HostNetwork: true, SecurityContext: &core.PodSecurityContext{}}}
	volumes := map[string]extraVolume{"k8s-certs": {"", dataDir, dataDir}}
	for _, dir := range distro.RootDirs() {
		volumes[dir] = extraVolume{"", dir, dir}
	}
	for _, v := range extra { // One replaces any that has its name or its place.
		maps.DeleteFunc(volumes, func(_ string, old extraVolume) bool { return old.MountPath == v.MountPath })
		volumes[cmp.Or(v.Name, v.MountPath)] = v
	}
	for name, v := range volumes {
		source := core.VolumeSource{HostPath: &core.HostPathVolumeSource{Path: v.HostPath}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, core.Volume{Name: name, VolumeSource: source})
		container.VolumeMounts = append(container.VolumeMounts, core.VolumeMount{Name: name, MountPath: v.MountPath})
	}
	pod.Spec.Containers = []core.Container{container}
	return pod
}

var (
	patchName = regexp.MustCompile(`^kube-apiserver[^.+]*(?:\+(json|merge|strategic))?.*\.(?:json|yaml)$`)
	// Our copy of kubeadm's pod has only the fields that matter here, and not all of
	// their items. So an operation on another field is passed over, and one that counts
	// items cannot be followed, unless it adds at the front.
	readField = regexp.MustCompile(`^/spec(/containers(/[^/]+)?)?($|/(command|args|env|volumeMounts|volumes|workingDir|hostNetwork|terminationGracePeriodSeconds|securityContext(/(runAs|fsGroup|supplemental|capabilities)\w*)?$))`)
	byIndex   = regexp.MustCompile(`/(command|volumes|volumeMounts)/\d`)
	atFront   = regexp.MustCompile(`/(command/1|volume\w+/0)$`)

	errByIndex = errors.New("it changes a list by position, which depends on kubeadm's version; give the manifest that kubeadm made in place of its config")
)

// applyPatches takes the files in order of name, as kubeadm does.
func applyPatches(pod *core.Pod, dir string) error {
	document, _ := json.Marshal(pod) // Any Pod has a JSON form.
	err := filepath.WalkDir(dir+"/", func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("kubeadm's patches: %w", err)
		}
		name := patchName.FindStringSubmatch(entry.Name())
		if name == nil || entry.IsDir() {
			return nil
		}
		data, readErr := process.ReadText(file)
		patches, parseErr := process.ParseYAML(file, data)
		for _, patch := range patches.Values() {
			document, err = applyPatch(document, patch, name[1])
			if errors.Is(err, errByIndex) {
				return fmt.Errorf("%s cannot be followed: %w", file, err)
			} else if err != nil {
				return process.Invalid(file, "patch for kube-apiserver's pod", err)
			}
		}
		return cmp.Or(readErr, parseErr)
	})
	if err != nil {
		return err
	}
	*pod = core.Pod{}
	if err := json.Unmarshal(document, pod); err != nil {
		return process.Invalid(dir, "set of patches", err)
	}
	return nil
}

func applyPatch(document []byte, written yamldoc.Node, suffix string) ([]byte, error) {
	patch, _ := yamldoc.Decode[json.RawMessage](written) // With no JSON, applying it fails.
	if suffix == "merge" {
		return jsonpatch.MergePatch(document, patch)
	} else if suffix != "json" {
		return strategicpatch.StrategicMergePatch(document, patch, core.Pod{})
	}
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return nil, err
	}
	var followed jsonpatch.Patch
	for _, operation := range operations {
		switch path, _ := operation.Path(); { // With none, it is no field that we read.
		case operation.Kind() == "test" || !readField.MatchString(path):
		case byIndex.MatchString(path) && (operation.Kind() != "add" || !atFront.MatchString(path)):
			return nil, errByIndex
		default:
			followed = append(followed, operation)
		}
	}
	return followed.Apply(document)
}
