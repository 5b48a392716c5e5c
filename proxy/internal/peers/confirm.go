package peers

import (
	"context"
	"time"

	"github.com/breakwater/breakwater/proxy/status"
)

const (
	// confirmWait allows for a peer's write of a large state file. One that is out
	// of touch gets absentWait, in case it is just back.
	confirmWait = 10 * time.Second
	absentWait  = 2 * time.Second
	confirmPoll = 10 * time.Millisecond
)

// Confirm tells the peers that there is news, and waits for them to take in every
// purge made so far. One that does not is told when it next asks.
func (g *Group) Confirm(ctx context.Context) *status.Receipts {
	if g == nil {
		return nil
	}
	began, serial := time.Now(), g.store.LastTombstone()
	if _, network := g.current(); network != nil {
		for _, peer := range g.Status().Peers {
			// Send has a time limit, and ends with the group. A lost one costs a second.
			go func() { _ = network.Send(peer.Address, message{From: network.Address()}.encode()) }()
		}
	}
	for {
		receipts, wait := g.receipts(serial)
		if time.Since(began) >= wait || ctx.Err() != nil {
			return receipts
		}
		time.Sleep(confirmPoll)
	}
}

// receipts also returns how long those who have not confirmed are worth waiting for.
func (g *Group) receipts(serial uint64) (_ *status.Receipts, wait time.Duration) {
	profile := g.store.Profile()
	g.mu.Lock()
	defer g.mu.Unlock()
	known := g.status()
	receipts := &status.Receipts{Peers: []status.Receipt{}, Error: known.Error}
	for _, peer := range known.Peers {
		r, l := status.Receipt{Address: peer.Address, Detail: peer.Detail}, g.links[peer.Address]
		switch taken := l != nil && l.taken.Run == profile.Run && l.taken.Tombstones >= serial; {
		case taken && l.unsaved:
			r.Detail = "it has purged its memory, but can neither rewrite nor remove its state file"
		case taken:
			r.Confirmed, r.Detail = true, ""
		case peer.State == status.Connected:
			r.Detail, wait = "it did not confirm in time", confirmWait
		}
		if !r.Confirmed {
			wait = max(wait, absentWait)
		}
		receipts.Peers = append(receipts.Peers, r)
	}
	return receipts, wait
}
