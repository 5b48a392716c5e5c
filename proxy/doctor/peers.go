package doctor

import (
	"context"
	"os"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/peers"
	"github.com/breakwater/breakwater/proxy/internal/upstream"
	"github.com/breakwater/breakwater/proxy/internal/verdicts"
)

// examinePeers greets each listed peer. Trouble with one is only a warning, since
// reviews work without it.
func examinePeers(ctx context.Context, cfg *config.Config, options Options, r reporter) {
	settings, err := peers.Load(cfg.Peers)
	if err != nil || settings.Address == "" {
		return // examineFiles has told of a key file that cannot be read
	}
	if info, err := os.Stat(cfg.Peers.KeyFile); err == nil && info.Mode().Perm()&0o007 != 0 {
		r.add(Warn, "key", "every user of this host has access to "+cfg.Peers.KeyFile+", and whoever holds the key can plant stale allows",
			"chmod o= "+cfg.Peers.KeyFile)
	}
	webhooks := map[string]verdicts.Settings{}
	for _, w := range cfg.Webhooks {
		client, err := upstream.New(w.Upstream, nil)
		if err != nil {
			return // as above
		}
		webhooks[w.Name] = verdicts.SettingsOf(w, client.Identity())
		client.Close()
	}
	found, err := peers.Probe(ctx, settings, verdicts.ProfileOf(webhooks), options.Timeout)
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
