package peers

import (
	"context"
	"slices"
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

// Receipts say which peers have carried out the purges so far.
type Receipts struct {
	Peers []Receipt `json:"peers"`
	// Error is set if this instance cannot reach any peer, known or not.
	Error string `json:"error,omitempty"`
}

// Receipt is one peer's part of Receipts.
type Receipt struct {
	Address string `json:"address"`
	// Confirmed means that the verdicts are gone from its memory and its state file.
	Confirmed bool `json:"confirmed"`
	// Detail says why not.
	Detail string `json:"detail,omitempty"`
	// awaited marks a peer that is in touch, and so about to confirm.
	awaited bool
}

// Confirm tells the peers that there is news, and waits for them to take in every
// purge made so far. One that does not is told when it next asks.
func (g *Group) Confirm(ctx context.Context) *Receipts {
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
		receipts, waited := g.receipts(serial), time.Since(began)
		pending := slices.ContainsFunc(receipts.Peers, func(r Receipt) bool {
			return !r.Confirmed && (waited < absentWait || r.awaited && waited < confirmWait)
		})
		if !pending || !newSignal().wait(ctx, confirmPoll) {
			return receipts
		}
	}
}

func (g *Group) receipts(serial uint64) *Receipts {
	profile, _ := g.store.Profile()
	g.mu.Lock()
	defer g.mu.Unlock()
	known := g.status()
	receipts := &Receipts{Peers: []Receipt{}, Error: known.Error}
	for _, peer := range known.Peers {
		r, l := Receipt{Address: peer.Address, Detail: peer.Detail}, g.links[peer.Address]
		switch taken := l != nil && l.taken.Run == profile.Run && l.taken.Tombstones >= serial; {
		case taken && l.unsaved:
			r.Detail = "it has purged its memory, but can neither rewrite nor remove its state file"
		case taken:
			r.Confirmed, r.Detail = true, ""
		case peer.State == status.Connected:
			r.Detail, r.awaited = "it did not confirm in time", true
		}
		receipts.Peers = append(receipts.Peers, r)
	}
	return receipts
}
