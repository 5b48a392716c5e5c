package peers

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/status"
)

var (
	errNotListening = errors.New("this instance is not listening for peers")
	errNoAnswer     = errors.New("it takes our connections, but no answer comes; it may be unable to connect to this instance")
)

// link is what is known of one peer. All but its first three fields are guarded
// by the group's lock.
type link struct {
	address string
	stop    context.CancelFunc
	news    signal

	peer status.Peer
	// alias marks an address at which another peer answers, or this instance does.
	// genuine is set once one has answered that goes by this address.
	alias, genuine bool
	// heard is set once all of its tombstones have come.
	heard bool
	// taken is the furthest that it has said it is in our store.
	taken   store.Cursor
	unsaved bool
}

// progress is how far this instance is in a peer's store.
type progress struct {
	// run is our own store's. Under a new one, allows that were passed over may be wanted.
	run uint64
	// own covers the peer's own allows, and all covers those that it passes on too.
	own, all store.Cursor
	// caughtUp is one more than the count of upsets when all last reached the end.
	caughtUp uint64
	// alias is the link's. Nothing is taken from one, so nothing is asked for.
	alias bool
}

// follow takes in what one peer holds, until ctx ends.
func (g *Group) follow(ctx context.Context, l *link) {
	var at progress
	for joined := false; ctx.Err() == nil; {
		again, err := g.exchange(ctx, l, &at, joined)
		if ctx.Err() != nil {
			return
		}
		joined = err == nil
		if !joined {
			g.upsets.Add(1)
			g.failed(l, err)
		}
		if !again {
			l.news.wait(ctx, askEvery)
		}
	}
}

// exchange takes one piece, and reports whether to ask again at once.
func (g *Group) exchange(ctx context.Context, l *link, at *progress, joined bool) (again bool, err error) {
	_, network := g.current()
	if network == nil {
		return false, errNotListening
	}
	if !joined {
		if err := network.Join(l.address); err != nil {
			return false, err
		}
	}
	profile := g.store.Profile()
	if at.run != profile.Run {
		*at = progress{run: profile.Run}
	}
	upsets := g.upsets.Load()
	q := ask{Profile: profile, After: at.own, OwnOnly: at.caughtUp == upsets+1, Unsaved: g.store.Outdated() != nil}
	if !q.OwnOnly {
		q.After.Allows = at.all.Allows
	}
	if at.alias {
		q = ask{}
	}
	asked := time.Now()
	got := g.ask(ctx, network, l.address, q)
	if got.err != nil {
		return false, got.err
	}
	if alias := got.From != l.address; alias || at.alias {
		*at = progress{run: at.run, alias: alias}
		if alias {
			return false, g.answeredByAnother(l, got.From)
		}
		return true, nil
	}
	answered := time.Now()
	piece := got.Piece.Piece
	g.traffic.received.count(piece)
	effects := g.store.Accept(piece, asked, answered)

	if piece.Next.Run != q.After.Run {
		// It has restarted, and has answered as if it had been asked for everything.
		g.upsets.Add(1)
		q.OwnOnly = false
	}
	more := piece.MoreTombstones || piece.MoreAllows
	at.own = piece.Next
	if !q.OwnOnly {
		at.all = piece.Next
		if !more {
			at.caughtUp = upsets + 1
		}
	}
	peer := got.Piece.peer(l.address, profile, asked, answered)
	peer.CatchingUp = more
	g.answered(l, !piece.MoreTombstones, peer)
	g.record(got.From, effects)
	// The next question confirms the tombstones.
	return more || len(piece.Tombstones) > 0, nil
}

func (g *Group) record(peer string, effects store.Effects) {
	for _, r := range effects.Revocations {
		g.audit.Revocation(r.Webhook, r.Revocation)
	}
	for _, purge := range effects.Purges {
		purge.Peer = peer
		g.audit.Purge(purge)
		g.log.Info("purged for a peer", zap.String("peer", peer), zap.Int("allows", purge.Allows), zap.Int("denials", purge.Denials))
	}
}

// answer is a message with a piece, or why there is none.
type answer struct {
	message
	err error
}

func (g *Group) ask(ctx context.Context, network Network, peer string, q ask) answer {
	nonce, answered := rand.Uint64()|1, make(chan answer, 1)
	g.mu.Lock()
	g.asks[nonce] = answered
	g.mu.Unlock()
	defer g.takeAsk(nonce)

	if err := network.Send(peer, message{From: network.Address(), Nonce: nonce, Ask: &q}.encode()); err != nil {
		return answer{err: err}
	}
	select {
	case got := <-answered:
		return got
	case <-time.After(patience):
		return answer{err: errNoAnswer}
	case <-ctx.Done():
		return answer{err: ctx.Err()}
	}
}

// takeAsk closes a question, so that it gets one answer at most.
func (g *Group) takeAsk(nonce uint64) (chan<- answer, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	answered, open := g.asks[nonce]
	delete(g.asks, nonce)
	return answered, open
}
