package setup

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

const systemRoots = "/etc/ssl/certs"

// rootDirs are the folders of CA roots that this node has. Most of the files in
// the first are links into the others.
func rootDirs() []string {
	return slices.DeleteFunc([]string{
		systemRoots, "/etc/ca-certificates", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates",
		"/etc/pki/ca-trust", "/etc/pki/tls/certs", "/var/lib/ca-certificates",
	}, func(dir string) bool {
		info, err := os.Stat(dir)
		return err != nil || !info.IsDir()
	})
}

// readOnlyMount is the two pieces of the pod that show it a folder of the host.
func readOnlyMount(name, dir string) (mount, volume string) {
	return fmt.Sprintf("    - name: %s\n      mountPath: %s\n      readOnly: true\n", name, dir),
		fmt.Sprintf("  - name: %s\n    hostPath:\n      path: %s\n      type: Directory\n", name, dir)
}

func (p *Plan) addStaticPod() error {
	o := p.options
	probeHost := o.Admin.Addr()
	if probeHost.IsUnspecified() {
		probeHost = o.Listen.Addr()
	}
	var mounts, volumes string
	roots := rootDirs()
	for i, dir := range slices.Concat(roots, p.record.Mounts) {
		name := fmt.Sprint("ca-roots-", i)
		if i >= len(roots) {
			name = fmt.Sprint("originals-", i-len(roots))
			if slices.Contains(roots, dir) {
				continue
			}
		}
		mount, volume := readOnlyMount(name, dir)
		mounts, volumes = mounts+mount, volumes+volume
	}
	exampleMount, exampleVolume := readOnlyMount("ca-roots", systemRoots)
	return p.addManifest("breakwater-pod.yaml", "static-pod/pod.yaml",
		exampleDir, o.Dir, exampleState, o.StateDir, exampleImage, o.Image,
		exampleMount, mounts, exampleVolume, volumes,
		"dnsPolicy: Default", "dnsPolicy: "+string(o.DNSPolicy),
		`host: "127.0.0.1", port: 9441`, fmt.Sprintf("host: %q, port: %d", probeHost, o.Admin.Port()))
}

// hiddenByUnit returns the folder, if any, that the unit's sandbox hides path in.
func hiddenByUnit(path string) string {
	for _, hidden := range []string{"/home", "/root", "/run/user", "/tmp", "/var/tmp"} {
		if within(path, hidden) {
			return hidden
		}
	}
	return ""
}

func (p *Plan) addUnits() error {
	o := p.options
	for _, hidden := range slices.Compact([]string{hiddenByUnit(o.Dir), hiddenByUnit(o.StateDir)}) {
		if hidden != "" {
			p.warn("the unit hides %s from Breakwater, so it would not start; use --out %s --state-dir %s", hidden, exampleDir, exampleState)
		}
	}
	return errors.Join(
		p.addManifest("breakwater.service", "systemd/breakwater.service",
			exampleDir, o.Dir, exampleState, o.StateDir, "User="+DefaultUser, "User="+o.User),
		p.addManifest("breakwater.socket", "systemd/breakwater.socket",
			DefaultListen, o.Listen.String(), DefaultAdmin, o.Admin.String()),
	)
}

// addRefreshUnits adds the timer that runs `init refresh`, in either form of
// rollout. Once they exist, the units are the operator's to edit.
func (p *Plan) addRefreshUnits() error {
	if _, err := os.Stat(p.path("breakwater-refresh.service")); p.options.Add && err == nil {
		return nil
	}
	return errors.Join(
		p.addManifest("breakwater-refresh.service", "systemd/breakwater-refresh.service", exampleDir, p.options.Dir),
		p.addManifest("breakwater-refresh.timer", "systemd/breakwater-refresh.timer"),
	)
}

// ownName names a file of which each added webhook has its own.
func (o Options) ownName(base, extension string) string {
	if !o.Add {
		return base + extension
	}
	return base + "-" + o.Name + extension
}

// addDistributionFiles adds the flags in the form that the distribution keeps them in.
func (p *Plan) addDistributionFiles() error {
	o := p.options
	if o.Distribution.Rancher() {
		p.addDropIns()
	}
	if o.Distribution != Kubeadm {
		return nil
	}
	extraArgs := func(flags []flag) (text string) {
		for _, f := range flags {
			text += fmt.Sprintf("  - name: %s\n    value: %s\n", f.Name, f.Value)
		}
		if text == "" {
			return ""
		}
		return "  extraArgs:\n" + text
	}
	example := Options{Kind: Authentication, Name: firstName, Dir: exampleDir}
	return p.addManifest(o.ownName("kubeadm", ".yaml"), "static-pod/kubeadm.yaml",
		extraArgs(example.flags()), extraArgs(o.flags()), exampleDir, o.Dir)
}

// rke2Mount is one file for all webhooks, since a pod may not mount a path twice.
const rke2Mount = "90-breakwater-mount.yaml"

// dropIn is empty for a kind that sets no flag.
func (o Options) dropIn() string {
	if !o.Distribution.Rancher() || len(o.flags()) == 0 {
		return ""
	}
	return "90-breakwater-" + string(o.Kind) + ".yaml"
}

// addDropIns adds files for config.yaml.d, where "+" extends a list instead of replacing it.
func (p *Plan) addDropIns() {
	o := p.options
	if o.Distribution == RKE2 {
		p.update(rke2Mount, fmt.Appendf(nil, "kube-apiserver-extra-mount+:\n- %[1]s:%[1]s:ro\n", o.apiServerDir()), everyone)
	}
	if o.dropIn() == "" {
		return
	}
	var text strings.Builder
	if o.Distribution == RKE2 && o.Kind == Admission {
		// RKE2 always passes an admission config, which holds its Pod Security defaults.
		text.WriteString("pod-security-admission-config-file: /etc/rancher/rke2/admission.yaml\n")
	} else {
		text.WriteString("kube-apiserver-arg+:\n")
		for _, f := range o.flags() {
			fmt.Fprintf(&text, "- %s\n", f)
		}
	}
	p.update(o.dropIn(), []byte(text.String()), everyone)
}
