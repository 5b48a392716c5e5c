package proxy

import (
	"context"
	"errors"
	"time"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/peers"
	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// Peers describes the other instances. It is nil if peers are off.
func (p *Proxy) Peers() *status.Peers { return p.peers.Status() }

// ConfirmPurges waits a few seconds at most for the peers to carry out every purge
// made so far. It returns nil if peers are off.
func (p *Proxy) ConfirmPurges(ctx context.Context) *status.Receipts { return p.peers.Confirm(ctx) }

// ErrUnreadable marks a probe that was not made, since a file that the config names cannot be used.
var ErrUnreadable = errors.New("a file that the config names cannot be used")

// ProbePeers greets each peer that a config lists, as an instance with that config would.
func ProbePeers(ctx context.Context, cfg *config.Config, timeout time.Duration) ([]status.Peer, error) {
	settings, err := peers.Load(cfg.Peers)
	if err != nil {
		return nil, errors.Join(ErrUnreadable, err)
	}
	if settings.Address == "" {
		return nil, nil
	}
	profile := store.Profile{Upstreams: map[string]string{}, Config: cfg.Fingerprint()}
	for _, w := range cfg.Webhooks {
		client, err := upstream.New(w.Upstream, nil)
		if err != nil {
			return nil, errors.Join(ErrUnreadable, err)
		}
		profile.Upstreams[w.Name] = store.SettingsOf(w, client.Identity()).Upstream
		client.Close()
	}
	return peers.Probe(ctx, settings, profile, timeout)
}
