package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/breakwater/breakwater/proxy"
)

// examinePeers greets each listed peer. Trouble with one is only a warning, since
// reviews work without it.
func (x exam) examinePeers(ctx context.Context) {
	cfg := x.cfg
	found, err := proxy.ProbePeers(ctx, cfg, x.Timeout)
	if cfg.Peers.Address == "" || errors.Is(err, proxy.ErrUnreadable) {
		return // examineFiles has told of a file that cannot be read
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
