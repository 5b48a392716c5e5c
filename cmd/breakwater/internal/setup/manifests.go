package setup

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"slices"
	"strings"
	"text/template"
	"time"

	"al.essio.dev/pkg/shellescape"
	core "k8s.io/api/core/v1"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/deploy"
)

const exampleImage = imageName + "dev"

func (p *Plan) image() string { return cmp.Or(p.Image, Image(p.options.Version)) }

func (p *Plan) user() string { return cmp.Or(p.User, DefaultUser) }

// inRun returns the name under /run of a folder that a reboot removes.
func inRun(dir string) (string, bool) {
	return strings.CutPrefix(strings.TrimPrefix(dir, "/var"), "/run/")
}

func (p *Plan) addManifests() error {
	grace := int((p.Config.Shutdown.Delay+p.Config.Shutdown.Timeout)/time.Second) + 5 // longer than the drain
	if p.Form == Systemd {
		p.addUnits(grace)
	} else {
		p.addPod(grace)
	}
	p.addRefreshUnits()
	return nil
}

func (p *Plan) addPod(grace int) {
	var mounts, volumes, tmpfiles string
	mount := func(name, dir string, readOnly bool) {
		mounts += fmt.Sprintf("    - {name: %s, mountPath: %s, readOnly: %t}\n", name, dir, readOnly)
		volumes += fmt.Sprintf("  - {name: %s, hostPath: {path: %s, type: Directory}}\n", name, dir)
	}
	for i, dir := range p.Writable {
		mount(strings.TrimSuffix(fmt.Sprint("state-", i), "-0"), dir, false)
		if name, volatile := inRun(dir); volatile {
			tmpfiles += fmt.Sprintf("d /run/%s 0700 %[2]d %[2]d -\n", name, podID)
			p.add(tmpfilesFile, []byte(tmpfiles), everyone)
		}
	}
	for i, dir := range distro.RootDirs() {
		if exists(dir) {
			mount(fmt.Sprint("ca-roots-", i), dir, true)
		}
	}
	admin := addrPort(p.Config.Admin.Address)
	probeHost := admin.Addr()
	if probeHost.IsUnspecified() {
		probeHost = addrPort(p.Config.Listen.Address).Addr()
	}
	p.addManifest(podFile, "static-pod/pod.yaml",
		"    - {name: state, mountPath: /var/lib/breakwater}\n    - {name: ca-roots, mountPath: /etc/ssl/certs, readOnly: true}\n", mounts,
		"  - {name: state, hostPath: {path: /var/lib/breakwater, type: Directory}}\n  - {name: ca-roots, hostPath: {path: /etc/ssl/certs, type: Directory}}\n", volumes,
		DefaultDir, p.Dir, exampleImage, p.image(),
		"terminationGracePeriodSeconds: 40", fmt.Sprint("terminationGracePeriodSeconds: ", grace),
		"dnsPolicy: Default", "dnsPolicy: "+string(cmp.Or(p.DNSPolicy, core.DNSDefault)),
		`host: "127.0.0.1", port: 9441`, fmt.Sprintf("host: %q, port: %d", probeHost, admin.Port()))
}

func (p *Plan) addUnits(grace int) {
	var writable string
	for _, dir := range p.Writable {
		if name, volatile := inRun(dir); volatile {
			writable += "RuntimeDirectory=" + name + "\nRuntimeDirectoryMode=0700\nRuntimeDirectoryPreserve=yes\n"
		} else {
			writable += "ReadWritePaths=" + dir + "\n"
		}
	}
	values := []string{
		"ReadWritePaths=" + defaultState + "\n", writable, DefaultDir, p.Dir, "User=" + DefaultUser, "User=" + p.user(),
		"TimeoutStopSec=40s", fmt.Sprintf("TimeoutStopSec=%ds", grace),
	}
	// The sandbox may not hide a folder that Breakwater needs.
	for _, dir := range append([]string{p.Dir}, p.Writable...) {
		if process.Under(dir, "/home") || process.Under(dir, "/root") || process.Under(dir, "/run/user") {
			values = append(values, "ProtectHome=yes", "ProtectHome=read-only")
		} else if process.Under(dir, "/tmp") || process.Under(dir, "/var/tmp") {
			values = append(values, "PrivateTmp=yes", "PrivateTmp=no")
		}
	}
	p.addManifest(unitFile, "systemd/"+unitFile, values...)
	// systemd takes a port alone for every address.
	p.addManifest(socketFile, "systemd/"+socketFile, DefaultListen, p.Config.Listen.Address, DefaultAdmin, strings.TrimPrefix(p.Config.Admin.Address, ":"))
}

// addRefreshUnits adds the timer that runs `init refresh`, in either form.
func (p *Plan) addRefreshUnits() {
	p.addManifest("breakwater-refresh.service", "systemd/breakwater-refresh.service", DefaultDir, p.Dir)
	p.addManifest(timerFile, "systemd/"+timerFile)
}

func (p *Plan) addManifest(name, source string, oldNew ...string) {
	p.add(name, p.encoded(fillIn(source, oldNew)), everyone)
}

// fillIn returns a file from deploy/ with each old text replaced by the new one after it.
// A text that is not there is an error: left unnoticed, it would ship an example value.
func fillIn(source string, oldNew []string) ([]byte, error) {
	data, err := deploy.Files.ReadFile(source)
	for pair := range slices.Chunk(oldNew, 2) {
		if !strings.Contains(string(data), pair[0]) {
			return nil, fmt.Errorf("deploy/%s lacks %q, which init fills in", source, pair[0])
		}
	}
	return []byte(strings.NewReplacer(oldNew...).Replace(string(data))), err
}

//go:embed templates
var templates embed.FS

// render fills in a template. Our folders and flags are plain text. Any other name goes
// through sh, which makes it one word of a shell command, on one line and with no escape code.
func (p *Plan) render(name string, data any) []byte {
	var text bytes.Buffer
	steps := 0
	all := template.Must(template.New("").Funcs(template.FuncMap{
		"sh":        func(text string) string { return shellescape.Quote(shellescape.StripUnsafe(text)) },
		"step":      func() int { steps++; return steps },
		"writes":    func(name string) bool { return dataOf(p.files, name) != nil },
		"distro":    func() distro.Distribution { return p.Distro },
		"flagsFile": func() string { return cmp.Or(p.APIServer, p.Distro.FlagsFile, "FILE_OF_ITS_FLAGS") },
		"image":     p.image, "user": p.user, "seen": p.seen, "ofKind": p.ofKind, "mustAsk": p.mustAsk, "url": urlOf,
	}).ParseFS(templates, "templates/*"))
	err := all.ExecuteTemplate(&text, name, data)
	return p.encoded(text.Bytes(), err)
}

func (p *Plan) addSteps() error {
	for _, f := range p.Flags {
		if _, known := p.Before[f.Name]; p.Server != nil && !known && f.Value != shortTTL.String() {
			p.ByHand = append(p.ByHand, f.Name)
		}
	}
	if p.changesForm() {
		p.notice("%s", p.render("other-form", p))
	}
	p.replace(stepsFile, p.render("node.txt", p), everyone)
	return nil
}

// Steps is the way forward and the way back.
func (p *Plan) Steps() string { return string(p.read(stepsFile)) }

// NeedsSteps reports whether any of the changed paths takes more than Breakwater's own reload.
func (p *Plan) NeedsSteps(changed []string) bool {
	return slices.ContainsFunc(changed, func(path string) bool { return p.inProxy(path) == path && path != p.path(stepsFile) })
}
