package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/breakwater/breakwater/cmd/breakwater/internal/process"
	"github.com/breakwater/breakwater/proxy"
	"github.com/breakwater/breakwater/proxy/status"
)

// reloadTime is well over what a running Breakwater takes to notice a new file.
const reloadTime = 3 * time.Second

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

// examinePeers greets each listed peer. Trouble with one is only a warning, since
// reviews work without it.
func (x exam) examinePeers(ctx context.Context) {
	cfg := x.cfg
	found, err := proxy.ProbePeers(ctx, cfg, x.Timeout)
	if cfg.Peers.Address == "" || errors.Is(err, proxy.ErrUnreadable) {
		return // examineOwn has told of a file that cannot be read
	}
	if info, err := os.Stat(cfg.Peers.KeyFile); err == nil && info.Mode().Perm()&0o007 != 0 {
		x.add(Warn, "key", "every user of this host has access to "+cfg.Peers.KeyFile+", and whoever holds the key can plant stale allows",
			"chmod o= "+shellescape.Quote(cfg.Peers.KeyFile))
	}
	switch {
	case err != nil:
		x.add(Warn, "address", "peers.address cannot be used: "+err.Error(), "give this host's own IP address, like 10.0.0.1:9442")
	case len(found) == 0:
		x.add(Note, "join", "peers.join names no other instance, so after a restart this one waits to be called", "list every instance there")
	}
	for _, peer := range found {
		problems := peer.Problems()
		for _, problem := range problems {
			x.add(Warn, "peer", problem.Message, problem.Remedy)
		}
		if len(problems) == 0 && peer.ConfigFingerprint == "" {
			x.add(Warn, "peer", peer.Address+" answers, but is an older release, which does not say what config it runs", "upgrade it, or compare the files")
		} else if len(problems) == 0 {
			x.ok("peer", "%s answers, and agrees on the key, the time and config %s", peer.Address, peer.ConfigFingerprint)
		}
		x.reportKeys(peer.Address, peer.KeyFingerprints)
	}
}

// reportKeys lets a rotation be followed from one node.
func (x exam) reportKeys(holder string, fingerprints []string) {
	if len(fingerprints) > 0 {
		x.add(Note, "key", fmt.Sprintf("%s encrypts with the peers' key %s, and accepts %s", holder, fingerprints[0], strings.Join(fingerprints, ", ")), "")
	}
}
