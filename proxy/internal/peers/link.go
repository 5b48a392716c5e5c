package peers

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/status"
)

var (
	errNotListening = errors.New("this instance is not listening for peers")
	errUntried      = errors.New("it has not answered yet")
	errNoAnswer     = errors.New("it takes our connections, but no answer comes; it may be unable to connect to this instance")
)

// link is what is known of one peer. All but its first three fields are guarded
// by the group's lock.
type link struct {
	address string
	stop    context.CancelFunc
	news    signal

	peer status.Peer
	// nonce is the open question's, and zero with none. Its one answer goes to answered.
	nonce    uint64
	answered chan message
	// alias marks an address at which another peer answers, or this instance does.
	alias bool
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
	// diverted means that another answered last. Nothing is taken from it, so nothing is asked for.
	diverted bool
}

// follow takes in what one peer holds, until ctx ends.
func (g *Group) follow(ctx context.Context, l *link) {
	var at progress
	for joined := false; ctx.Err() == nil; {
		again, err := g.exchange(ctx, l, &at, joined)
		joined = err == nil
		if err != nil && ctx.Err() == nil {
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
	profile, upsets := g.store.Profile(), g.upsets.Load()
	if at.run != profile.Run {
		*at = progress{run: profile.Run}
	}
	q := ask{Profile: profile, After: at.own, OwnOnly: at.caughtUp == upsets+1, Unsaved: g.store.Outdated() != nil}
	if !q.OwnOnly {
		q.After.Allows = at.all.Allows
	}
	if at.diverted {
		q = ask{}
	}
	asked := time.Now()
	got := g.ask(ctx, network, l, q)
	switch {
	case got.err != nil:
		return false, got.err
	case got.From != l.address:
		*at = progress{run: at.run, diverted: true}
		return false, g.answeredByAnother(l, got.From)
	case at.diverted:
		at.diverted = false
		return true, nil
	}
	answered, piece := time.Now(), got.Piece.Piece
	g.traffic.received.count(piece)
	g.store.Accept(l.address, piece, asked, answered)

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
	g.answered(l, !piece.MoreTombstones, got.Piece.peer(l.address, profile, asked, answered))
	// The next question confirms the tombstones.
	return more || len(piece.Tombstones) > 0, nil
}

func (g *Group) ask(ctx context.Context, network Network, l *link, q ask) message {
	nonce, answered := rand.Uint64()|1, make(chan message, 1)
	g.locked(func() { l.nonce, l.answered = nonce, answered })
	if err := (message{Nonce: nonce, Ask: &q}).send(network, l.address); err != nil {
		return message{err: err}
	}
	select {
	case got := <-answered:
		return got
	case <-time.After(patience):
		return message{err: errNoAnswer}
	case <-ctx.Done():
		return message{err: ctx.Err()}
	}
}

func (g *Group) failed(l *link, err error) {
	g.upsets.Add(1)
	g.mu.Lock()
	defer g.mu.Unlock()
	peer := failing(l.address, err)
	if peer.State != l.peer.State || l.peer.Detail == errUntried.Error() {
		g.log.Warn("out of touch with a peer", zap.String("peer", l.address), zap.String("state", string(peer.State)), zap.Error(err))
	}
	peer.LastHeard = l.peer.LastHeard
	l.peer, l.alias = peer, false
}

// answeredByAnother lets only a name lead to an instance by an address that is not its own, and
// has never been one's own. Otherwise whoever diverts a peer's traffic could hide it from a purge.
func (g *Group) answeredByAnother(l *link, other string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	named, literal := false, false
	for entry, listed := range g.listed {
		if slices.Contains(listed.addresses, l.address) {
			_, notLiteral := netip.ParseAddrPort(entry)
			named, literal = true, literal || notLiteral == nil
		}
	}
	if !named || literal || !l.peer.LastHeard.IsZero() {
		return fmt.Errorf("%s answers in its place; list each instance by its own peers.address, with no NAT or balancer between", other)
	}
	l.alias = true
	return nil
}

func (g *Group) answered(l *link, heard bool, peer status.Peer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if l.peer.State != status.Connected {
		g.log.Info("in touch with a peer", zap.String("peer", l.address))
	}
	if len(peer.Disagrees) > 0 && !slices.Equal(peer.Disagrees, l.peer.Disagrees) {
		g.log.Warn("a peer disagrees about webhooks, whose allows are not shared with it", zap.String("peer", l.address), zap.Strings("webhooks", peer.Disagrees))
	}
	if heard && !l.heard {
		l.heard = true
		g.changed.raise()
	}
	l.peer, l.alias = peer, false
}
