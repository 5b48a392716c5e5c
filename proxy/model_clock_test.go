package proxy

import (
	"os"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/state"
)

// stepClock sets the wall clock forward or back while the proxy is stopped. Fake
// time cannot jump, so the times in the state file move the other way instead.
func (m *model) stepClock(file string) {
	pass(m.upTo(10 * time.Second))
	back := m.upTo(pick(m, 5*time.Second, 5*time.Second, 20*time.Second, time.Hour))
	if pick(m, false, false, true) {
		back = -back
	}
	snap, err := state.Decode(m.readFile(file))
	if err != nil {
		m.Fatal(err)
	}
	snap.Saved = snap.Saved.Add(back)
	for _, hook := range snap.Webhooks {
		for i := range hook.Tokens {
			r := &hook.Tokens[i]
			r.Sent, r.StaleUntil = r.Sent.Add(back), r.StaleUntil.Add(back)
		}
	}
	data, err := state.Encode(snap)
	if err != nil {
		m.Fatal(err)
	}
	if err := os.WriteFile(file, data, 0o600); err != nil {
		m.Fatal(err)
	}
	m.oracle.clockSetBack(back, snap.Saved)
}

// visitRestored has everyone return during an outage, the only time a restored allow is used.
func (m *model) visitRestored() {
	m.changeWebhook(failing)
	for range 3 {
		for _, p := range m.people {
			m.review(p)
		}
		pass(m.upTo(m.now.allowTTL + m.now.staleFor/2 + time.Second))
	}
}

// clockSetBack runs just before a start; a negative step is one forward. A clock
// that lands before the last save must end every allow. Any other step moves their
// ends by its size, but never past a whole lifetime from the start.
func (o *oracle) clockSetBack(by time.Duration, saved time.Time) {
	now := time.Now()
	caught := now.Before(saved)
	defer o.step("clock set back by %s, to before the last save: %t", by, caught)()
	latest := now.Add(o.settings.allowTTL + o.settings.staleFor)
	if caught {
		latest = now
	}
	for _, v := range o.verdicts {
		if !v.allow || v.arrived.IsZero() {
			continue
		}
		// One that had run out need not be in the file, so nobody is owed it.
		v.contested = v.contested || !now.Before(v.staleUntil)
		v.skew += by
		v.staleUntil = earlier(v.staleUntil.Add(by), latest)
		v.firstStaleUntil = earlier(v.firstStaleUntil.Add(by), latest)
	}
}
