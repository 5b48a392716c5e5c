package setup

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/config/yamldoc"
)

const (
	volumeName = "breakwater"
	// pointedFile and beforeFile are kube-apiserver's manifest of today, with our settings and without.
	pointedFile, beforeFile = "kube-apiserver.yaml", "kube-apiserver.before"
)

// addKubeadmFiles adds patches that leave alone what another has done: the volume
// merges by its name, and the last flag of a name wins.
func (p *Plan) addKubeadmFiles() error {
	const patches = "kubeadm-patches/kube-apiserver-breakwater"
	if p.Distro.Style != distro.Patches {
		return nil
	}
	if len(p.Flags) > 0 {
		p.add(patches+"+json.yaml", p.render("flags-patch", p.Flags), everyone)
	}
	p.add(patches+"+strategic.yaml", p.render("volume-patch", p.seen("")), everyone)
	example := []flag{{Name: "authentication-token-webhook-config-file", Value: DefaultDir + "/apiserver/webhook.kubeconfig"}, {Name: "authentication-token-webhook-cache-ttl", Value: "30s"}}
	p.addManifest("kubeadm.yaml", "static-pod/kubeadm.yaml", DefaultDir, p.Dir, string(p.render("extra-args", example)), string(p.render("extra-args", p.Flags)))
	if p.Server == nil {
		return nil
	}
	text, _ := process.ReadText(p.Server.File) // The flags may have come from a process.
	if d, err := parseDocument(p.Server.File, text); err == nil && d.get("kind") == "Pod" && len(d.items("spec.containers")) > 0 {
		return p.addPointedManifest(d)
	}
	return nil
}

// addPointedManifest does to the manifest of today what the patches do to the one that
// kubeadm generates. So it needs no API, and keeps what was ever set by hand.
func (p *Plan) addPointedManifest(d *document) error {
	container, found := d.named("spec.containers", "kube-apiserver")
	if !found {
		container = d.items("spec.containers")[0]
	}
	words, mounts, volumes := container.at("command"), container.at("volumeMounts"), d.at("spec.volumes")
	if container.has("args") {
		words = container.at("args")
	}
	if !slices.ContainsFunc(words.Children(), func(word yamldoc.Node) bool { return strings.HasPrefix(word.Value, "--") }) {
		return fmt.Errorf("%s starts kube-apiserver through a script, to which init cannot add a flag; give --distribution other, and set those that it prints", show(p.Server.File))
	}
	p.unpoint(words, mounts, volumes)
	for _, f := range p.Flags {
		words.Add("--" + f.String())
	}
	mounts.Add(core.VolumeMount{Name: volumeName, MountPath: p.seen(""), ReadOnly: true})
	onHost := &core.HostPathVolumeSource{Path: p.seen(""), Type: new(core.HostPathDirectory)}
	volumes.Add(core.Volume{Name: volumeName, VolumeSource: core.VolumeSource{HostPath: onHost}})
	pointed := p.encoded(d.bytes())
	// Made from the way forward, the way back has the same bytes before that is taken and after.
	p.unpoint(words, mounts, volumes)
	// Under an earlier release, the operator kept a backup by this name.
	if backup := p.read(beforeFile); backup != nil && !exists(p.path(pointedFile)) {
		p.replace(beforeFile+".old", backup, rootOnly)
	}
	p.replace(beforeFile, p.encoded(d.bytes()), rootOnly)
	p.replace(pointedFile, pointed, rootOnly)
	return nil
}

// unpoint drops our volume, each flag that names our folder, and the TTL that we put
// after it. A flag that took the place of the operator's gets that value back.
func (p *Plan) unpoint(words, mounts, volumes yamldoc.Node) {
	for _, item := range slices.Concat(mounts.Children(), volumes.Children()) {
		if item.Get("name").Value == volumeName {
			item.Remove()
		}
	}
	afterOurs, given := false, map[string]bool{}
	for _, word := range words.Children() {
		name, value, _ := strings.Cut(strings.TrimPrefix(word.Value, "--"), "=")
		name, _, _ = strings.Cut(strings.ReplaceAll(name, "_", "-"), " ")
		ours := process.Under(value, p.seen(""))
		if former := p.Before[name].Seen; ours && !given[name] && former != "" {
			word.Set("--" + name + "=" + former)
		} else if ours || afterOurs && strings.HasSuffix(word.Value, "-ttl="+shortTTL.String()) {
			word.Remove()
		}
		afterOurs, given[name] = ours, true
	}
}

// addDropIns adds files for config.yaml.d, named to sort after every one that could override them.
func (p *Plan) addDropIns() error {
	if p.Distro.Style != distro.DropIns {
		return nil
	}
	prefix := "90-breakwater-"
	for _, path := range cmp.Or(p.Server, apiserver.Unknown()).DropIns {
		text, _ := os.ReadFile(path) // It has just been read.
		relevant := strings.Contains(string(text), "kube-apiserver-") || strings.Contains(string(text), "admission-config")
		if name := filepath.Base(path); relevant && name > prefix && !strings.Contains(name, "breakwater-") {
			prefix = name + ".breakwater-"
		}
	}
	add := func(name string, text []byte) {
		p.DropIns = append(p.DropIns, prefix+name+".yaml")
		p.add(prefix+name+".yaml", text, everyone)
	}
	if p.Distro.MountKey != "" {
		add("mount", p.render("mount-drop-in", p.seen("")))
	}
	for _, kind := range apiserver.Kinds() {
		if flags := slices.DeleteFunc(slices.Clone(p.Flags), func(f flag) bool { return f.kind != kind }); len(flags) > 0 {
			add(string(kind), p.render("flags-drop-in", flags))
		}
	}
	return nil
}
