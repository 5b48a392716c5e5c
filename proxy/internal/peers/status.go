package peers

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/status"
)

// Status describes the peers, in order of address.
func (g *Group) Status() *status.Peers {
	if g == nil {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.status()
}

func (g *Group) status() *status.Peers {
	s := &status.Peers{Address: g.settings.Address, KeyFingerprints: fingerprints(g.settings.Keys), Peers: []status.Peer{}}
	if g.network != nil {
		s.Address = g.network.Address()
	} else {
		s.Error = cmp.Or(g.failure, errors.New("its port is not open yet")).Error()
	}
	shown := map[string]bool{s.Address: true}
	show := func(p status.Peer) {
		if !shown[p.Address] {
			shown[p.Address], s.Peers = true, append(s.Peers, p)
		}
	}
	for address, l := range g.links {
		shown[address] = l.alias
		show(l.peer)
	}
	for _, entry := range g.settings.Join {
		listed := g.listed[entry]
		if listed.addresses == nil {
			show(status.Peer{Address: entry, State: status.Unreachable, Detail: cmp.Or(listed.err, errUntried).Error()})
		}
		for _, address := range listed.addresses {
			show(untried(address))
		}
	}
	slices.SortFunc(s.Peers, func(a, b status.Peer) int { return cmp.Compare(a.Address, b.Address) })
	return s
}

var errUntried = errors.New("it has not answered yet")

func untried(address string) status.Peer {
	return status.Peer{Address: address, State: status.Unreachable, Detail: errUntried.Error()}
}

func stateAfter(err error) status.PeerState {
	switch {
	case errors.Is(err, ErrWrongKey):
		return status.WrongKey
	case errors.Is(err, errIncompatible), errors.Is(err, errMalformed):
		return status.Incompatible
	default:
		return status.Unreachable
	}
}

func (g *Group) failed(l *link, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	state := stateAfter(err)
	if state != l.peer.State || l.peer.Detail == errUntried.Error() {
		g.log.Warn("out of touch with a peer", zap.String("peer", l.address), zap.String("state", string(state)), zap.Error(err))
	}
	l.peer, l.alias = status.Peer{Address: l.address, State: state, Detail: err.Error(), LastHeard: l.peer.LastHeard}, false
}

// answeredByAnother lets only a name lead to an instance by an address that is not
// its own. Otherwise whoever diverts a peer's traffic could hide it from a purge.
func (g *Group) answeredByAnother(l *link, other string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	named := false
	for entry, listed := range g.listed {
		if slices.Contains(listed.addresses, l.address) {
			if _, err := netip.ParseAddrPort(entry); err == nil {
				named = false
				break
			}
			named = true
		}
	}
	if l.genuine || !named {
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
	l.peer, l.alias, l.genuine = peer, false, true
}
