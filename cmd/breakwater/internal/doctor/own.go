package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/apiserver"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/setup"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/server"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// findOwn returns how Breakwater runs: by a pod or unit that is installed, or else as it
// does now, or else by what init wrote beside the config. If that is unknown, File is empty.
func (x exam) findOwn(running *process.Process) *process.Process {
	const pod, unit = "/breakwater-pod.yaml", "/breakwater.service"
	files := []string{"/etc/systemd/system" + unit}
	for _, d := range distro.All() {
		files = append(files, d.ManifestDir+pod)
	}
	switch beside := filepath.Dir(filepath.Dir(x.cfg.File)); {
	case x.Manifest == NoManifest:
		return process.New("")
	case x.Manifest != "":
		files = []string{x.Manifest}
	case running == nil:
		files = append(files, beside+pod, beside+unit)
	case running.File != "":
		files = append(files, running.File)
	}
	for _, file := range files {
		p, err := process.Read(file, "breakwater")
		if x.Manifest != "" || p != nil && p.Serves(x.cfg.File) {
			if err != nil {
				x.fail("access", err)
				return process.New("")
			}
			return p
		}
	}
	x.add(Note, "access", "no pod, unit or process was found for this config, so its files were read as you", "name one with --breakwater-manifest")
	return process.New("")
}

// examineOwn judges the config by Breakwater's own user, mounts and limits, since doctor
// itself is usually root on the host.
func (x exam) examineOwn(own *process.Process) {
	// The sizes in the config must fit GOMEMLIMIT, unless it is killed sooner.
	soft := process.ParseSize(own.Env["GOMEMLIMIT"])
	if own.MemoryMax > 0 && soft > own.MemoryMax {
		soft = 0
	}
	warnings, err := server.Check(x.cfg, cmp.Or(memory.Limit(soft), memory.OfContainer(own.MemoryMax), memory.OfProcess()))
	x.fail("files", err)
	if err == nil {
		x.ok("files", "the config and every file it names load")
	}
	for _, warning := range warnings {
		x.add(Warn, "settings", warning, "")
	}
	if x.listener != nil {
		x.examineServing(x.listener.Certificates[0].Leaf)
	}
	obstacles := obstaclesFor(own, x.cfg)
	for _, obstacle := range obstacles {
		x.fail("access", fmt.Errorf("run by %s, Breakwater could not %w", cmp.Or(own.File, "root"), obstacle))
	}
	if len(obstacles) > 0 && x.Manifest == "" {
		x.add(Note, "access", "if it runs some other way, pass --breakwater-manifest with that file, or "+NoManifest, "")
	} else if len(obstacles) == 0 && own.File != "" {
		x.ok("access", "run by %s, Breakwater can open every file and socket", own.File)
	}
}

// obstaclesFor tries each path and kind of socket that a config needs.
func obstaclesFor(own *process.Process, cfg *config.Config) (obstacles []error) {
	files := []string{cfg.File, cfg.Listen.TLS.CertFile, cfg.Listen.TLS.KeyFile, cfg.Listen.TLS.ClientCAFile, cfg.Peers.KeyFile}
	addresses := append([]string{cfg.Listen.Address, cfg.Admin.Address, cfg.Peers.Address}, cfg.Peers.Join...)
	for _, w := range cfg.Webhooks {
		files, addresses = append(files, w.Canary.TokenFile, w.Callback.TokenFile), append(addresses, w.Upstream.Replicas...)
		if client, err := upstream.New(w.Upstream, nil); err == nil {
			files, addresses = append(files, client.Files...), append(addresses, client.Address())
			client.Close()
		}
	}
	try := func(what, path string, need process.Access) {
		if !filepath.IsAbs(path) { // What is off has no path.
			return
		}
		// A manifest may mount the config's folder under another name.
		if inside, err := filepath.Rel(filepath.Dir(cfg.File), path); err == nil && filepath.IsLocal(inside) && own.Flags["config"] != "" {
			path = filepath.Join(filepath.Dir(own.Abs(own.Flags["config"])), inside)
		}
		if _, err := own.Locate(path, need); err != nil && !errors.Is(err, process.ErrNotOnHost) {
			obstacles = append(obstacles, fmt.Errorf("%s: %w", what, err))
		}
	}
	try("write state.dir", cfg.State.Dir, process.MayWrite|process.MayEnter)
	try("make admin.socket", filepath.Dir(cfg.Admin.Socket), process.MayWrite|process.MayEnter)
	try("write audit.file", cfg.Audit.File, process.MayWrite)
	slices.Sort(files)
	for _, file := range slices.Compact(files) {
		if _, err := os.Stat(file); err == nil { // One that is missing for everyone has been reported.
			try("read a file", file, process.MayRead)
		}
	}
	neededFor := map[process.Family]string{process.Unix: cfg.Admin.Socket}
	for _, address := range addresses {
		if strings.HasPrefix(address, "[") {
			neededFor[process.IPv6] = address
		} else if address != "" {
			neededFor[process.IPv4] = address
		}
	}
	if host, _, err := net.SplitHostPort(cfg.Peers.Address); err == nil && config.IsWildcard(host) {
		neededFor[process.Netlink] = "peers.address with no IP address"
	}
	for _, family := range own.Barred {
		if why := neededFor[family]; why != "" {
			obstacles = append(obstacles, fmt.Errorf("open an %s socket, which it needs for %s; allow it in RestrictAddressFamilies, with no PrivateNetwork", family, why))
		}
	}
	return obstacles
}

// examineCopies compares the credentials that init copied with their originals,
// if init wrote this config, and returns what it set each webhook up as.
func (x exam) examineCopies() map[string]apiserver.Kind {
	dir, fromInit := strings.CutSuffix(x.cfg.File, filepath.FromSlash("/proxy/breakwater.yaml"))
	if _, err := os.Stat(dir + "/ca"); !fromInit || err != nil { // The static pod sees only proxy/.
		return nil
	}
	folder, err := setup.Open(dir)
	if errors.Is(err, fs.ErrPermission) {
		x.add(Note, "copies", "not compared with their originals, which takes root", "")
		return nil
	} else if err != nil {
		x.add(Warn, "copies", "not compared with their originals: "+err.Error(), "")
		return nil
	}
	refresh := "breakwater init refresh --out " + shellescape.Quote(dir)
	for _, c := range folder.Copies(false) {
		switch {
		case c.Source == "":
			x.add(Note, "copies", fmt.Sprintf("init has no record of the original kubeconfig of webhook %s, so a renewal would go unseen", c.Webhook),
				fmt.Sprintf("run once: %s --name %s --from-kubeconfig FILE", refresh, shellescape.Quote(c.Webhook)))
		case c.Err != nil:
			x.add(Warn, "copies", fmt.Sprintf("webhook %s cannot follow a renewal: %v", c.Webhook, c.Err), "if the original has moved, run "+refresh+" --from-kubeconfig FILE")
		case len(c.Outdated) > 0:
			x.add(Fail, "copies", fmt.Sprintf("out of date with %s and the files that it names: %s", c.Source, strings.Join(c.Outdated, ", ")),
				"run "+refresh+", and start breakwater-refresh.timer")
		default:
			x.add(OK, "copies", fmt.Sprintf("webhook %s is up to date with %s", c.Webhook, c.Source), "")
		}
	}
	return folder.Kinds
}
