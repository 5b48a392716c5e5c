package peers

import (
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store"
)

// maxAnswering bounds the answers under way to one peer, which asks one question
// at a time. More would be for a recording.
const maxAnswering = 3

func (g *Group) receive(data []byte) {
	m, err := decode(data)
	switch {
	case err != nil || m.Piece != nil:
		answered, open := g.takeAsk(m.Nonce)
		if open {
			answered <- answer{m, err}
		}
	case m.Ask != nil:
		g.answer(m)
	default:
		g.mu.Lock()
		defer g.mu.Unlock()
		if l := g.links[m.From]; l != nil {
			l.news.raise()
		}
	}
}

func (g *Group) answer(m message) {
	profile := g.store.Profile()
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
	case after.Run == profile.Run && (l.taken.Run != after.Run || after.Tombstones >= l.taken.Tombstones):
		l.taken, l.unsaved = after, m.Ask.Unsaved
	}
	g.mu.Unlock()

	piece := g.store.Offer(m.Ask.Profile, m.Ask.After, m.Ask.OwnOnly)
	err := network.Send(m.From, message{From: network.Address(), Nonce: m.Nonce, Piece: g.describe(piece)}.encode())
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
