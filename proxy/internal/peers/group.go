package peers

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/audit"
)

const (
	// askEvery is how far behind a peer may be while all is well.
	askEvery = time.Second
	// startWait is the longest that allows from before a start wait for news of purges.
	startWait = 2 * time.Second
)

// Settings are the peers' part of a config, with the key file read. With no
// Address there are no peers.
type Settings struct {
	Address string
	Join    []string
	Keys    []Key
	Listen  Listen
}

// Load reads the key file that a config names. It uses no network.
func Load(c config.Peers) (Settings, error) {
	if c.Address == "" {
		return Settings{}, nil
	}
	keys, err := ReadKeys(c.KeyFile)
	return Settings{Address: c.Address, Join: c.Join, Keys: keys, Listen: ListenMemberlist}, err
}

// Group is this instance among its peers. A nil one is an instance with none.
type Group struct {
	store   *store.Store
	audit   *audit.Trail
	log     *zap.Logger
	traffic Traffic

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
	// asks are the open questions, by nonce, and answering counts the answers under way to each peer.
	asks      map[uint64]chan answer
	answering map[string]int
}

// signal wakes one goroutine, now or when it next waits.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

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
func Start(settings Settings, store *store.Store, trail *audit.Trail, log *zap.Logger) *Group {
	if settings.Address == "" {
		return nil
	}
	g := &Group{
		store: store, audit: trail, log: log, settings: settings, changed: newSignal(), relisted: newSignal(),
		listed: map[string]listing{}, links: map[string]*link{}, asks: map[uint64]chan answer{}, answering: map[string]int{},
	}
	ctx, stop := context.WithCancel(context.Background())
	g.stop = stop
	g.work.Go(func() { g.run(ctx) })
	g.work.Go(func() { g.keepResolving(ctx) })
	g.work.Go(func() {
		newSignal().wait(ctx, startWait)
		store.Heard()
	})
	return g
}

// Configure applies a new list and new keys.
func (g *Group) Configure(settings Settings) {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.settings.Join, g.settings.Keys = settings.Join, settings.Keys
	g.changed.raise()
	g.relisted.raise()
}

// Close closes the port. After it, nothing more enters the store.
func (g *Group) Close() {
	if g != nil {
		g.stop()
		g.work.Wait()
	}
}

func (g *Group) current() (Settings, Network) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.settings, g.network
}

// run owns the network and the roster.
func (g *Group) run(ctx context.Context) {
	var keys []Key
	for live := true; live; live = g.changed.wait(ctx, askEvery) {
		settings, network := g.current()
		// memberlist's keyring cannot safely lose a key while it is in use.
		if network == nil || !slices.Equal(keys, settings.Keys) {
			if network != nil {
				network.Close()
			}
			keys, network = settings.Keys, g.listen(ctx, settings)
		}
		if network != nil {
			g.updateRoster(ctx, network)
		}
	}
	if _, network := g.current(); network != nil {
		network.Close()
	}
}

func (g *Group) listen(ctx context.Context, settings Settings) Network {
	network, err := settings.Listen(ctx, Endpoint{
		Address: settings.Address, Join: settings.Join, Keys: settings.Keys, Receive: g.receive, Greeting: g.greeting, Traffic: &g.traffic, Log: g.log,
	})
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case err == nil:
		g.log.Info("listening for peers", zap.String("address", network.Address()), zap.Int("keys", len(settings.Keys)))
		g.relisted.raise()
	case g.failure == nil && ctx.Err() == nil:
		g.log.Error("cannot listen for peers; serving alone, and trying again", zap.Error(err))
	}
	g.network, g.failure = network, err
	return network
}
