package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
)

// The files for kubeadm. Each patch leaves alone what another has done: the volume
// merges by its name, and the last flag of a name wins.
const (
	patchesDir = "kubeadm-patches"
	volumeName = "breakwater"
	// pointedFile and beforeFile are kube-apiserver's manifest of today, with our settings and without.
	pointedFile, beforeFile = "kube-apiserver.yaml", "kube-apiserver.before"

	volumePatch = `spec:
  containers:
  - name: kube-apiserver
    volumeMounts:
    - {name: breakwater, mountPath: %[1]s, readOnly: true}
  volumes:
  - {name: breakwater, hostPath: {path: %[1]s, type: Directory}}
`
)

// addDistributionFiles puts the flags in the form that the distribution keeps them in.
func (p *Plan) addDistributionFiles() error {
	switch p.distribution.Style {
	case distro.Patches:
		return inOrder(p.addKubeadmFiles, p.addPointedManifest)
	case distro.DropIns:
		p.addDropIns()
	default:
	}
	return nil
}

func (p *Plan) addKubeadmFiles() error {
	operations, args := "[\n", ""
	for _, f := range p.flags {
		operations += fmt.Sprintf("  {op: add, path: /spec/containers/0/command/-, value: \"--%s\"},\n", f)
		args += fmt.Sprintf("  - name: %s\n    value: %s\n", f.Name, f.Value)
	}
	if len(p.flags) > 0 {
		p.add(patchesDir+"/kube-apiserver-breakwater+json.yaml", []byte("# Flags for Breakwater.\n"+operations+"]\n"), everyone)
		args = "  extraArgs:\n" + args
	}
	p.add(patchesDir+"/kube-apiserver-breakwater+strategic.yaml", fmt.Appendf(nil, volumePatch, p.seen("")), everyone)
	return p.addManifest("kubeadm.yaml", "static-pod/kubeadm.yaml", DefaultDir, p.options.Dir,
		"  extraArgs:\n  - name: authentication-token-webhook-config-file\n    value: /etc/breakwater/apiserver/webhook.kubeconfig\n"+
			"  - name: authentication-token-webhook-cache-ttl\n    value: 30s\n", args)
}

// addPointedManifest does to the manifest of today what the patches do to the one that
// kubeadm generates. So it needs no API, and keeps what was ever set by hand.
func (p *Plan) addPointedManifest() error {
	if p.server == nil {
		return nil
	}
	text, _ := process.ReadText(p.server.File) // The flags may have come from a process.
	d, err := parseDocument(p.server.File, text)
	if err != nil || d.get("kind") != "Pod" || len(d.items("spec.containers")) == 0 {
		return nil //nolint:nilerr // a kubeadm config, for which the patches are enough
	}
	container, found := d.named("spec.containers", "kube-apiserver")
	if !found {
		container = d.items("spec.containers")[0]
	}
	list := "command"
	if container.has("args") {
		list = "args"
	}
	if !slices.ContainsFunc(container.items(list), func(word mapping) bool { return strings.HasPrefix(word.node.Value, "--") }) {
		return fmt.Errorf("%s starts kube-apiserver through a script, to which init cannot add a flag; give --distribution other, and set those that it prints", show(p.server.File))
	}
	isOurs := func(item mapping) bool { return item.get("name") == volumeName }
	container.setList(list, p.withoutOurFlags(container.items(list)))
	container.setList("volumeMounts", slices.DeleteFunc(container.items("volumeMounts"), isOurs))
	d.setList("spec.volumes", slices.DeleteFunc(d.items("spec.volumes"), isOurs))
	before, err := d.bytes()
	if err != nil {
		return err
	}
	for _, f := range p.flags {
		container.setList(list, append(container.items(list), mapping{node: scalar("--" + f.String())}))
	}
	container.push("volumeMounts", "name", volumeName, "mountPath", p.seen("")).put("readOnly", &yaml.Node{Kind: yaml.ScalarNode, Value: "true"})
	d.push("spec.volumes", "name", volumeName, "hostPath.path", p.seen(""), "hostPath.type", "Directory")
	// Under an earlier release, the operator kept a backup by this name.
	if _, notYet := os.Stat(p.path(pointedFile)); notYet != nil {
		if backup, err := p.read(beforeFile); err == nil {
			p.replace(beforeFile+".old", backup, rootOnly)
		}
	}
	pointed, err := d.bytes()
	p.replace(beforeFile, before, rootOnly)
	p.replace(pointedFile, pointed, rootOnly)
	return err
}

// withoutOurFlags drops each flag that names our folder, and the TTL that we put after
// it. One that took the place of the operator's gets that value back.
func (p *Plan) withoutOurFlags(words []mapping) (kept []mapping) {
	afterOurs, given := false, map[string]bool{}
	for _, word := range words {
		name, value, _ := strings.Cut(strings.TrimPrefix(word.node.Value, "--"), "=")
		name, _, _ = strings.Cut(strings.ReplaceAll(name, "_", "-"), " ")
		ours := process.Under(value, p.seen(""))
		if former := p.record.Before[name].Seen; ours && !given[name] && former != "" {
			kept = append(kept, mapping{node: scalar("--" + name + "=" + former)})
		} else if !ours && (!afterOurs || !strings.HasSuffix(word.node.Value, "-ttl="+shortTTL.String())) {
			kept = append(kept, word)
		}
		afterOurs, given[name] = ours, true
	}
	return kept
}

// addDropIns adds files for config.yaml.d, where "+" extends a list instead of replacing it.
func (p *Plan) addDropIns() {
	d, prefix := p.distribution, p.dropInPrefix()
	if d.MountKey != "" {
		p.add(prefix+"mount.yaml", fmt.Appendf(nil, "%s+:\n- %[2]s:%[2]s:ro\n", d.MountKey, p.seen("")), everyone)
	}
	for _, kind := range distro.Kinds() {
		var settings, args string
		for _, f := range p.flags {
			if f.kind != kind {
				continue
			}
			args += fmt.Sprintf("- %s\n", f)
			// The distribution passes this flag too. Both name our file, whichever wins.
			if f.Name == distro.AdmissionConfigFlag && d.AdmissionKey != "" {
				settings = fmt.Sprintf("%s: %s\n", d.AdmissionKey, f.Value)
			}
		}
		if args != "" {
			p.add(prefix+string(kind)+".yaml", []byte(settings+distro.ArgKey+"+:\n"+args), everyone)
		}
	}
}

// dropInPrefix sorts after every drop-in that could override ours.
func (p *Plan) dropInPrefix() string {
	prefix := "90-breakwater-"
	if p.server == nil {
		return prefix
	}
	for _, path := range p.server.DropIns {
		text, _ := os.ReadFile(path) // It has just been read.
		relevant := strings.Contains(string(text), "kube-apiserver-") || strings.Contains(string(text), "admission-config")
		if name := filepath.Base(path); relevant && name > prefix && !strings.Contains(name, "breakwater-") {
			prefix = name + ".breakwater-"
		}
	}
	return prefix
}
