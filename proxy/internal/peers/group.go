package peers

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/status"
)

const (
	// askEvery is how far behind a peer may be while all is well.
	askEvery     = time.Second
	resolveEvery = 5 * time.Second
	// startWait is the longest that allows from before a start wait for news of purges.
	startWait = 2 * time.Second
)

// Group is this instance among its peers. A nil one is an instance with none.
type Group struct {
	store   *store.Store
	log     *zap.Logger
	traffic traffic

	stop context.CancelFunc
	work sync.WaitGroup
	// changed wakes the goroutine that keeps the roster, and relisted the one that resolves names.
	changed, relisted signal
	// upsets counts the events after which a peer may hold an allow whose first holder cannot pass it on.
	upsets atomic.Uint64

	mu       sync.Mutex
	settings Settings
	// network is nil until the port is open, and failure then says why.
	network Network
	failure error
	listed  map[string]listing
	links   map[string]*link
	// answering counts the answers under way to each peer.
	answering map[string]int
}

// listing is what an entry of peers.join stands for. Its addresses are nil until
// it has resolved, and outlast a failure of DNS.
type listing struct {
	addresses []string
	err       error
}

// signal wakes one goroutine, now or when it next waits. It has room for one.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait reports whether ctx is still live.
func (s signal) wait(ctx context.Context, atMost time.Duration) bool {
	select {
	case <-s:
	case <-time.After(atMost):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Start returns at once. A port that cannot be opened is tried again, since
// reviews must be served without it.
func Start(settings Settings, store *store.Store, log *zap.Logger) *Group {
	if settings.Address == "" {
		return nil
	}
	ctx, stop := context.WithCancel(context.Background())
	g := &Group{
		store: store, log: log, settings: settings, stop: stop, changed: make(signal, 1), relisted: make(signal, 1),
		listed: map[string]listing{}, links: map[string]*link{}, answering: map[string]int{},
	}
	g.work.Go(func() { g.run(ctx) })
	g.work.Go(func() { g.keepResolving(ctx) })
	g.work.Go(func() {
		signal(nil).wait(ctx, startWait)
		store.Heard()
	})
	return g
}

// Configure applies a new list and new keys.
func (g *Group) Configure(settings Settings) {
	if g != nil {
		g.locked(func() { g.settings.Join, g.settings.Keys = settings.Join, settings.Keys })
		g.changed.raise()
		g.relisted.raise()
	}
}

// Close closes the port. After it, nothing more enters the store.
func (g *Group) Close() {
	if g != nil {
		g.stop()
		g.work.Wait()
	}
}

func (g *Group) locked(do func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	do()
}

func (g *Group) current() (settings Settings, network Network) {
	g.locked(func() { settings, network = g.settings, g.network })
	return settings, network
}

// run owns the network and the roster.
func (g *Group) run(ctx context.Context) {
	for ctx.Err() == nil {
		settings, _ := g.current()
		network, err := g.listen(ctx, settings)
		if err != nil {
			g.changed.wait(ctx, askEvery)
			continue
		}
		// memberlist's keyring cannot safely lose a key while it is in use.
		for now := settings; ctx.Err() == nil && slices.Equal(now.Keys, settings.Keys); now, _ = g.current() {
			g.updateRoster(ctx, network)
			g.changed.wait(ctx, askEvery)
		}
		network.Close()
	}
}

func (g *Group) listen(ctx context.Context, settings Settings) (Network, error) {
	network, err := settings.Listen(ctx, Endpoint{Settings: settings, Receive: g.receive, greeting: g.greeting, traffic: &g.traffic, log: g.log})
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil {
		g.log.Info("listening for peers", zap.String("address", network.Address()), zap.Int("keys", len(settings.Keys)))
		g.relisted.raise()
	} else if g.failure == nil && ctx.Err() == nil {
		g.log.Error("cannot listen for peers; serving alone, and trying again", zap.Error(err))
	}
	g.network, g.failure = network, err
	return network, err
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
	wanted, life := network.Members(), g.store.Profile().Life
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.listed, func(entry string, _ listing) bool { return !slices.Contains(g.settings.Join, entry) })
	heard, others := true, 0
	for _, entry := range g.settings.Join {
		wanted = append(wanted, g.listed[entry].addresses...)
		heard = heard && g.listed[entry].addresses != nil
	}
	for _, address := range wanted {
		if g.links[address] == nil && address != network.Address() {
			linked, stop := context.WithCancel(ctx)
			l := &link{address: address, stop: stop, news: make(signal, 1), peer: failing(address, errUntried)}
			g.links[address] = l
			g.work.Go(func() { g.follow(linked, l) })
		}
	}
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
