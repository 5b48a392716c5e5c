package doctor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/distro"
	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/status"
)

// NoManifest is the Options.Manifest of a Breakwater that has no pod or unit.
const NoManifest = "none"

// reloadTime is well over what a running Breakwater takes to notice a new file.
const reloadTime = 3 * time.Second

// serves reports whether a process's --config is this file, under whichever name. A pod
// that mounts the one file keeps the old one after an edit, and has only its name in common.
func serves(p *process.Process, cfg *config.Config) bool {
	onHost, _ := p.HostPath(p.Flags["config"]) // One that is not there is not the same.
	theirs, theirErr := os.Stat(onHost)
	ours, ourErr := os.Stat(cfg.File)
	return p.Abs(p.Flags["config"]) == cfg.File || theirErr == nil && ourErr == nil && os.SameFile(theirs, ours)
}

func findRunning(cfg *config.Config) *process.Process {
	for _, p := range process.Running("serve") {
		if serves(p, cfg) {
			return p
		}
	}
	return nil
}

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
	}
	for _, file := range files {
		p, err := process.Read(file, "breakwater")
		if x.Manifest != "" || p != nil && serves(p, x.cfg) {
			if err != nil {
				x.fail("access", err)
				return process.New("")
			}
			return p
		}
	}
	if running == nil || running.File == "" {
		x.add(Note, "access", "no pod, unit or process was found for this config, so its files were read as you", "name one with --breakwater-manifest")
		return process.New("")
	}
	return running
}

// awaitReload gives a file that has just been written the time to be noticed.
func (x exam) awaitReload(ctx context.Context) (status.Page, error) {
	for {
		page, err := x.Status()
		file, statErr := os.Stat(x.cfg.File)
		if err != nil || statErr != nil || ctx.Err() != nil || time.Since(file.ModTime()).Abs() > reloadTime ||
			page.Reload.At.After(file.ModTime()) && (!page.Reload.OK || page.Config.Fingerprint == x.cfg.Fingerprint()) {
			return page, err
		}
		time.Sleep(reloadTime / 20)
	}
}

// examineRunning fails while the process that serves this file serves something else.
func (x exam) examineRunning(ctx context.Context, running *process.Process) {
	if running == nil {
		x.add(Note, "running", "no Breakwater on this host serves this file", "")
		return
	}
	page, err := x.awaitReload(ctx)
	switch ours := x.cfg.Fingerprint(); {
	case err != nil:
		x.add(Fail, "running", "a Breakwater serves this file, but could not be asked what it has loaded: "+err.Error(), "if admin.address has changed, restart it; if its port is 0, set admin.socket")
	case len(page.Config.AwaitRestart) > 0:
		x.add(Fail, "running", fmt.Sprintf("the change to %s is not in force", strings.Trim(fmt.Sprint(page.Config.AwaitRestart), "[]")), "restart Breakwater, or undo that change")
	case !page.Reload.OK:
		x.add(Fail, "running", "it still runs an earlier config: "+page.Reload.Error, "")
	case page.Config.Fingerprint == "":
		x.add(Warn, "running", "it is an older release, which does not say what it has loaded", "upgrade it")
	case page.Config.Fingerprint != ours:
		x.add(Fail, "running", fmt.Sprintf("it runs config %s, and this file is %s", page.Config.Fingerprint, ours), "send it SIGHUP and read its log; check that it is the same release as this command")
	default:
		x.ok("running", "it runs this file, config %s", ours)
	}
	if page.Peers != nil {
		x.reportKeys("this instance", page.Peers.KeyFingerprints)
	}
	// Only it has seen what its callers really present.
	for _, w := range page.Webhooks {
		for _, c := range w.Conditions {
			if result, found := map[string]Result{"Expired": Fail, "ExpiresSoon": Warn}[c.Reason]; found {
				x.add(result, "expiry", fmt.Sprintf("webhook %s reports that %s", w.Name, c.Message), "")
			}
		}
	}
}
