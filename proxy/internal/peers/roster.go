package peers

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/breakwater/breakwater/proxy/status"
)

const resolveEvery = 5 * time.Second

// listing is what an entry of peers.join stands for. Its addresses are nil until
// it has resolved, and outlast a failure of DNS.
type listing struct {
	addresses []string
	err       error
}

func (g *Group) keepResolving(ctx context.Context) {
	for g.relisted.wait(ctx, resolveEvery) {
		settings, network := g.current()
		if network == nil {
			continue
		}
		self, _ := netip.ParseAddrPort(network.Address())
		var lookups sync.WaitGroup
		for _, entry := range settings.Join {
			lookups.Go(func() {
				addresses, err := resolve(ctx, entry, self.Addr())
				g.mu.Lock()
				defer g.mu.Unlock()
				if err != nil {
					addresses = g.listed[entry].addresses
				}
				g.listed[entry] = listing{addresses, err}
				g.changed.raise()
			})
		}
		lookups.Wait()
	}
}

// updateRoster keeps a link to each peer that is listed, or a member, or may still
// hold an allow from when it was.
func (g *Group) updateRoster(ctx context.Context, network Network) {
	wanted := network.Members()
	life := g.store.Profile().Life
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.listed, func(entry string, _ listing) bool { return !slices.Contains(g.settings.Join, entry) })
	heard := true
	for _, entry := range g.settings.Join {
		wanted = append(wanted, g.listed[entry].addresses...)
		heard = heard && g.listed[entry].addresses != nil
	}
	for _, address := range wanted {
		if g.links[address] == nil && address != network.Address() {
			linked, stop := context.WithCancel(ctx)
			l := &link{address: address, stop: stop, news: newSignal(), peer: untried(address)}
			g.links[address] = l
			g.work.Go(func() { g.follow(linked, l) })
		}
	}
	others := 0
	for address, l := range g.links {
		if !slices.Contains(wanted, address) && (l.alias || l.peer.State != status.Connected && time.Since(l.peer.LastHeard) > life) {
			l.stop()
			delete(g.links, address)
		} else if !l.alias {
			heard, others = heard && l.heard, others+1
		}
	}
	if heard && others > 0 {
		g.store.Heard()
	}
}
