package peers

import (
	"context"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/status"
)

const (
	// maxAnswering bounds the answers under way to one peer, which asks one question
	// at a time. More would be for a recording.
	maxAnswering = 3
	// confirmWait allows for a peer's write of a large state file. One that is out
	// of touch gets absentWait, in case it is just back.
	confirmWait = 10 * time.Second
	absentWait  = 2 * time.Second
	confirmPoll = 10 * time.Millisecond
)

func (g *Group) receive(data []byte) {
	m := decode(data)
	if m.Ask != nil && m.Piece == nil {
		g.answer(m)
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	isAnswer := m.err != nil || m.Piece != nil
	for _, l := range g.links {
		if isAnswer && l.nonce != 0 && l.nonce == m.Nonce {
			l.nonce = 0
			l.answered <- m
		} else if !isAnswer && l.address == m.From {
			l.news.raise()
		}
	}
}

func (g *Group) answer(m message) {
	run := g.store.Profile().Run
	g.mu.Lock()
	network := g.network
	if network == nil || g.answering[m.From] >= maxAnswering {
		g.mu.Unlock()
		return
	}
	g.answering[m.From]++
	// A recorded question is from another run, or is no further on.
	switch l, after := g.links[m.From], m.Ask.After; {
	case l == nil:
		g.changed.raise()
	case after.Run == run && (l.taken.Run != run || after.Tombstones >= l.taken.Tombstones):
		l.taken, l.unsaved = after, m.Ask.Unsaved
	}
	g.mu.Unlock()

	piece := g.store.Offer(m.Ask.Profile, m.Ask.After, m.Ask.OwnOnly)
	err := message{Nonce: m.Nonce, Piece: g.describe(piece)}.send(network, m.From)
	if err == nil {
		g.traffic.sent.count(piece)
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	g.answering[m.From]--
	if g.answering[m.From] == 0 {
		delete(g.answering, m.From)
	}
}

func (g *Group) describe(piece store.Piece) *greeting {
	settings, _ := g.current()
	return &greeting{piece, time.Now(), fingerprints(settings.Keys)}
}

func (g *Group) greeting() []byte {
	if _, network := g.current(); network != nil {
		return message{From: network.Address(), Greeting: g.describe(store.Piece{From: g.store.Profile()})}.encode()
	}
	return nil
}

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
			go func() { _ = message{}.send(network, peer.Address) }()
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
