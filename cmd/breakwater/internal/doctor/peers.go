package doctor

import (
	"context"
	"errors"
	"os"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy"
)

// examinePeers greets each listed peer. Trouble with one is only a warning, since
// reviews work without it.
func examinePeers(ctx context.Context, cfg *config.Config, options Options, r reporter) {
	found, err := proxy.ProbePeers(ctx, cfg, options.Timeout)
	if cfg.Peers.Address == "" || errors.Is(err, proxy.ErrUnreadable) {
		return // examineFiles has told of a file that cannot be read
	}
	if info, err := os.Stat(cfg.Peers.KeyFile); err == nil && info.Mode().Perm()&0o007 != 0 {
		r.add(Warn, "key", "every user of this host has access to "+cfg.Peers.KeyFile+", and whoever holds the key can plant stale allows",
			"chmod o= "+cfg.Peers.KeyFile)
	}
	switch {
	case err != nil:
		r.add(Warn, "address", "peers.address cannot be used: "+err.Error(), "give this host's own IP address, like 10.0.0.1:9442")
	case len(found) == 0:
		r.add(Note, "join", "peers.join names no other instance, so after a restart this one waits to be called", "list every instance there")
	}
	for _, peer := range found {
		problems := peer.Problems()
		for _, problem := range problems {
			r.add(Warn, "peer", problem.Message, problem.Remedy)
		}
		if len(problems) == 0 {
			r.ok("peer", "%s answers, and agrees on the key, the time and every webhook", peer.Address)
		}
	}
}
