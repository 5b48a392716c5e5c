package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/peers"
	"github.com/breakwater/breakwater/proxy/internal/store/state"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

// controlPlane is three instances before one webhook, on an in-memory network.
type controlPlane struct {
	*rig
	masters []*master

	mu        sync.Mutex
	endpoints map[string]peers.Endpoint
	// cut holds the instances that can reach no other.
	cut map[string]bool
	// diverted holds the addresses whose messages go to another.
	diverted map[string]string
	// rough has messages lost, delayed and repeated.
	rough bool
	// tamper, if set, rewrites each message.
	tamper func(from, to string, message []byte) []byte
}

// master is one instance. Its settings and keys take effect at a start or reload.
type master struct {
	plane    *controlPlane
	address  string
	dir      string
	settings []string
	// With no keys, peers are off.
	keys  []peers.Key
	proxy *Proxy
}

func onControlPlane(t *testing.T, test func(c *controlPlane, a, b, d *master)) {
	t.Helper()
	onFakeTime(t, func(r *rig) {
		c := &controlPlane{rig: r, endpoints: map[string]peers.Endpoint{}, cut: map[string]bool{}}
		for i := range 3 {
			m := &master{plane: c, address: fmt.Sprintf("127.0.0.%d:9442", i+1), dir: filepath.Join(r.TempDir(), "state"), keys: []peers.Key{{1}}}
			c.masters = append(c.masters, m)
			defer m.stop()
		}
		test(c, c.masters[0], c.masters[1], c.masters[2])
	})
}

func (c *controlPlane) startAll(settings ...string) {
	for _, m := range c.masters {
		m.settings = settings
		m.start()
	}
	pass(2 * time.Second)
}

func (m *master) plan() *Plan {
	plan := m.plane.plan(m.settings...)
	if len(m.keys) > 0 {
		plan.peers = peers.Settings{Address: m.address, Keys: m.keys, Listen: m.plane.listen}
		for _, other := range m.plane.masters {
			plan.peers.Join = append(plan.peers.Join, other.address)
		}
	}
	return plan
}

func (m *master) start() {
	m.stop()
	pass(time.Millisecond) // so that each has a secret of its own
	m.proxy = New(m.plan(), m.dir, m.plane.log)
	synctest.Wait()
}

func (m *master) reload() {
	m.proxy.Apply(m.plan())
	synctest.Wait()
}

func (m *master) stop() {
	m.plane.callers.Wait()
	if m.proxy != nil {
		m.proxy.Close()
		m.proxy = nil
	}
}

func (m *master) wipe() {
	m.stop()
	if err := os.RemoveAll(m.dir); err != nil {
		m.plane.Fatal(err)
	}
}

func (m *master) load() (records []state.Record) {
	if err := state.Dir(m.dir).Load(func(r state.Record) { records = append(records, r) }); err != nil {
		m.plane.Fatal(err)
	}
	return records
}

// save leaves the state file as it was at a load.
func (m *master) save(records []state.Record) {
	if err := errors.Join(state.Dir(m.dir).Draft(slices.Values(records)), state.Dir(m.dir).Commit(nil)); err != nil {
		m.plane.Fatal(err)
	}
}

// setClockBack is for a stopped instance. Fake time cannot jump, so the times in
// the state file move the other way.
func (m *master) setClockBack(by time.Duration) {
	records := m.load()
	for _, r := range records {
		switch {
		case r.Start != nil:
			r.Start.Saved = r.Start.Saved.Add(by)
		case r.Tombstone != nil:
			r.Tombstone.At = r.Tombstone.At.Add(by)
		case r.Token != nil:
			r.Token.Sent, r.Token.StaleUntil = r.Token.Sent.Add(by), r.Token.StaleUntil.Add(by)
		}
	}
	m.save(records)
}

func (m *master) ask(body string) result {
	began, w := time.Now(), httptest.NewRecorder()
	m.proxy.ServeHTTP(w, post(m.plane.Context(), "/", body))
	return result{w, event.Outcome(w.Header().Get("Breakwater-Outcome")), time.Since(began)}
}

func (m *master) expect(token string, want event.Outcome) result {
	m.plane.Helper()
	return m.plane.check(m.ask(tokenReview(token)), want)
}

// purge returns the peers that confirmed.
func (m *master) purge(q Subject) (confirmed []string) {
	if _, _, err := m.proxy.Purge(q); err != nil {
		m.plane.Fatal(err)
	}
	for _, r := range m.proxy.ConfirmPurges(m.plane.Context()).Peers {
		if r.Confirmed {
			confirmed = append(confirmed, r.Address)
		}
	}
	return confirmed
}

func (c *controlPlane) change(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

func (m *master) setCut(cut bool) { m.plane.change(func() { m.plane.cut[m.address] = cut }) }

// cable is one instance's peers.Network.
type cable struct {
	*controlPlane
	peers.Endpoint
}

func (c *controlPlane) listen(_ context.Context, e peers.Endpoint) (peers.Network, error) {
	c.change(func() { c.endpoints[e.Address] = e })
	return cable{c, e}, nil
}

func (c cable) Address() string   { return c.Endpoint.Address }
func (c cable) Members() []string { return nil }
func (c cable) Close()            { c.change(func() { delete(c.endpoints, c.Address()) }) }

func (c cable) reach(address string) (peers.Endpoint, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	other, up := c.endpoints[cmp.Or(c.diverted[address], address)]
	switch {
	case !up || c.cut[address] || c.cut[c.Address()]:
		return other, errors.New("no route to host")
	case !slices.Contains(other.Keys, c.Keys[0]):
		return other, peers.ErrWrongKey
	}
	return other, nil
}

func (c cable) Join(address string) error {
	_, err := c.reach(address)
	return err
}

func (c cable) Send(to string, message []byte) error {
	if _, err := c.reach(to); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tamper != nil {
		message = c.tamper(c.Address(), to, message)
	}
	// A message's fate follows from the seed, whichever goroutine gets here first.
	fate := fnv.New64a()
	_, _ = fmt.Fprint(fate, c.Address(), to, time.Now().UnixNano())
	random := rand.New(rand.NewPCG(c.seed, fate.Sum64()))
	delays := []time.Duration{time.Millisecond}
	if c.rough {
		upTo := func(limit time.Duration) time.Duration { return time.Duration(random.Int64N(int64(limit))) }
		delays = [][]time.Duration{
			{}, {upTo(8 * time.Second)}, {upTo(time.Second), upTo(time.Minute)}, {upTo(2 * time.Second)}, delays, delays,
		}[random.IntN(6)]
	}
	for _, delay := range delays {
		time.AfterFunc(delay, func() {
			if other, err := c.reach(to); err == nil {
				other.Receive(message)
			}
		})
	}
	return nil
}
