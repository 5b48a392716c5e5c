package setup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/deploy"
)

const (
	// DefaultUser runs the systemd service.
	DefaultUser  = "breakwater"
	imageName    = "localhost/breakwater:"
	exampleImage = imageName + "dev"
	socketFile   = "breakwater.socket"
	// tmpfilesFile has systemd make the pod's folders in /run, which the kubelet would give to root.
	tmpfilesFile = "breakwater-tmpfiles.conf"
)

// findWritable lists the folders in which the config has Breakwater make files.
func (p *Plan) findWritable() error {
	c := p.config
	for _, s := range [][2]string{{"state.dir (--state-dir)", c.State.Dir}, {"the folder of admin.socket", filepath.Dir(c.Admin.Socket)}, {"the folder of audit.file", filepath.Dir(c.Audit.File)}} {
		dir := s[1]
		if !filepath.IsAbs(dir) || slices.Contains(p.writable, dir) {
			continue
		}
		if err := vetFolder(s[0], dir); err != nil {
			return err
		}
		if process.Under(p.options.Dir, dir) || slices.ContainsFunc([]string{"proxy", "apiserver", "ca"}, func(keys string) bool { return process.Under(dir, p.path(keys)) }) {
			return fmt.Errorf("%s, %s, would let Breakwater write where keys are kept; give it a folder of its own", s[0], dir)
		}
		if err := p.vetOwnFolder(dir); err != nil {
			return fmt.Errorf("%s: %w", s[0], err)
		}
		p.writable = append(p.writable, dir)
	}
	return nil
}

// inRun returns the name under /run of a folder that a reboot removes.
func inRun(dir string) (string, bool) {
	return strings.CutPrefix(strings.TrimPrefix(dir, "/var"), "/run/")
}

// graceSeconds is longer than the drain.
func (p *Plan) graceSeconds() int {
	return int((p.config.Shutdown.Delay+p.config.Shutdown.Timeout)/time.Second) + 5
}

func (p *Plan) image() string { return cmp.Or(p.record.Image, Image(p.options.Version)) }

func (p *Plan) user() string { return cmp.Or(p.record.User, DefaultUser) }

func (p *Plan) addManifests() error {
	if p.Form() == Systemd {
		return p.addUnits()
	}
	var mounts, volumes, tmpfiles string
	mount := func(name, dir string, readOnly bool) {
		mounts += fmt.Sprintf("    - {name: %s, mountPath: %s, readOnly: %t}\n", name, dir, readOnly)
		volumes += fmt.Sprintf("  - {name: %s, hostPath: {path: %s, type: Directory}}\n", name, dir)
	}
	for i, dir := range p.writable {
		mount(strings.TrimSuffix(fmt.Sprint("state-", i), "-0"), dir, false)
		if name, volatile := inRun(dir); volatile {
			tmpfiles += fmt.Sprintf("d /run/%s 0700 %[2]d %[2]d -\n", name, podID)
		}
	}
	for i, dir := range distro.RootDirs() {
		if info, err := os.Stat(dir); err == nil && info.IsDir() {
			mount(fmt.Sprint("ca-roots-", i), dir, true)
		}
	}
	if tmpfiles != "" {
		p.add(tmpfilesFile, []byte(tmpfiles), everyone)
	}
	admin, _ := p.admin() // vetAddresses has passed.
	probeHost := admin.Addr()
	if probeHost.IsUnspecified() {
		probeHost = p.listen().Addr()
	}
	return p.addManifest(podFile, "static-pod/pod.yaml",
		"    - {name: state, mountPath: /var/lib/breakwater}\n    - {name: ca-roots, mountPath: /etc/ssl/certs, readOnly: true}\n", mounts,
		"  - {name: state, hostPath: {path: /var/lib/breakwater, type: Directory}}\n  - {name: ca-roots, hostPath: {path: /etc/ssl/certs, type: Directory}}\n", volumes,
		DefaultDir, p.options.Dir, exampleImage, p.image(),
		"terminationGracePeriodSeconds: 40", fmt.Sprint("terminationGracePeriodSeconds: ", p.graceSeconds()),
		"dnsPolicy: Default", "dnsPolicy: "+string(cmp.Or(p.record.DNSPolicy, core.DNSDefault)),
		`host: "127.0.0.1", port: 9441`, fmt.Sprintf("host: %q, port: %d", probeHost, admin.Port()))
}

func (p *Plan) addUnits() error {
	var writable string
	for _, dir := range p.writable {
		if name, volatile := inRun(dir); volatile {
			writable += "RuntimeDirectory=" + name + "\nRuntimeDirectoryMode=0700\nRuntimeDirectoryPreserve=yes\n"
		} else {
			writable += "ReadWritePaths=" + dir + "\n"
		}
	}
	// The sandbox may not hide a folder that Breakwater needs.
	var opened []string
	for _, s := range [][]string{{"ProtectHome=yes", "ProtectHome=read-only", "/home", "/root", "/run/user"}, {"PrivateTmp=yes", "PrivateTmp=no", "/tmp", "/var/tmp"}} {
		for _, dir := range append([]string{p.options.Dir}, p.writable...) {
			if slices.ContainsFunc(s[2:], func(hidden string) bool { return process.Under(dir, hidden) }) {
				opened = append(opened, s[:2]...)
			}
		}
	}
	return errors.Join(
		p.addManifest(unitFile, "systemd/"+unitFile, append(opened,
			"ReadWritePaths="+exampleState+"\n", writable, DefaultDir, p.options.Dir, "User="+DefaultUser, "User="+p.user(),
			"TimeoutStopSec=40s", fmt.Sprintf("TimeoutStopSec=%ds", p.graceSeconds()))...),
		// systemd takes a port alone for every address.
		p.addManifest(socketFile, "systemd/"+socketFile, DefaultListen, p.config.Listen.Address, DefaultAdmin, strings.TrimPrefix(p.config.Admin.Address, ":")),
	)
}

// addRefreshUnits adds the timer that runs `init refresh`, in either form.
func (p *Plan) addRefreshUnits() error {
	return errors.Join(
		p.addManifest("breakwater-refresh.service", "systemd/breakwater-refresh.service", DefaultDir, p.options.Dir),
		p.addManifest("breakwater-refresh.timer", "systemd/breakwater-refresh.timer"),
	)
}

// addManifest adds a file from deploy/ with each old text replaced by the new one after
// it. A text that is not there is an error: left unnoticed, it would ship an example value.
func (p *Plan) addManifest(name, source string, oldNew ...string) error {
	data, err := deploy.Files.ReadFile(source)
	for pair := range slices.Chunk(oldNew, 2) {
		if !strings.Contains(string(data), pair[0]) {
			return fmt.Errorf("deploy/%s lacks %q, which init fills in", source, pair[0])
		}
	}
	p.add(name, []byte(strings.NewReplacer(oldNew...).Replace(string(data))), everyone)
	return err
}
