package proxy

import (
	"context"

	"github.com/breakwater/breakwater/proxy/internal/peers"
)

// PeersStatus is the peers' part of the /status page.
type PeersStatus = peers.Status

// PurgeReceipts say which peers have carried out a purge.
type PurgeReceipts = peers.Receipts

// Peers describes the other instances. It is nil if peers are off.
func (p *Proxy) Peers() *PeersStatus { return p.peers.Status() }

// ConfirmPurges waits a few seconds at most for the peers to carry out every purge
// made so far. It returns nil if peers are off.
func (p *Proxy) ConfirmPurges(ctx context.Context) *PurgeReceipts { return p.peers.Confirm(ctx) }
