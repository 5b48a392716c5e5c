package proxy

import (
	"context"
	"os"
	"path/filepath"
	"testing/synctest"
	"time"
)

func (m *model) review(p *person) {
	pass(m.upTo(time.Millisecond))
	asked := m.oracle.asked(p)
	ctx, leave := context.WithCancel(m.Context())
	if patience := m.upTo(10 * modelDeadline); patience < modelDeadline && !m.now.observe {
		time.AfterFunc(patience, leave)
	}
	m.callers.Go(func() {
		defer leave()
		m.oracle.replied(asked, m.serve(post(ctx, "/", tokenReview(p.token))))
	})
	synctest.Wait()
}

// visitBounds has someone return just before and after their allow's lifetimes
// end, with an outage between. Steps taken at random seldom land there.
func (m *model) visitBounds(p *person, revoked bool) {
	m.changeWebhook(healthy)
	m.oracle.setRevoked(p, false)
	began := time.Now()
	m.review(p)
	m.oracle.setRevoked(p, revoked)
	for _, bound := range []time.Duration{m.now.allowTTL, m.now.allowTTL + m.now.staleFor} {
		for _, offset := range []time.Duration{-m.upTo(modelDeadline), m.upTo(modelDeadline / 4)} {
			pass(time.Until(began.Add(bound + offset)))
			m.review(p)
		}
		m.changeWebhook(pick(m, failing, unreachable, sick))
	}
}

func (m *model) changeWebhook(to fault) {
	latency := m.upTo(pick(m, quick, modelDeadline/2))
	if to == sluggish || to == sick {
		latency = modelDeadline + m.upTo(4*time.Second)
	}
	m.oracle.setFault(to, latency)
	m.hook.setDown(to == unreachable)
}

func (m *model) changeSettings() {
	m.now.observe = false // most promises hold only while enforcing
	switch s := &m.now; m.rand.IntN(7) {
	case 0, 1:
		s.cap = 1 + m.rand.IntN(5)
	case 2:
		s.allowTTL, s.denyTTL = pick(m, 0, 2*time.Second, 20*time.Second), pick(m, 0, time.Second, 10*time.Second)
	case 3:
		s.staleFor = pick(m, 0, 3*time.Second, 10*time.Second, time.Minute)
	case 4:
		s.refuse = pick(m, "", "a", "b-", "junk")
	case 5:
		s.host = pick(m, "a.test", "b.test")
	default:
		s.observe = true
	}
	pass(m.upTo(time.Millisecond))
	m.host = m.now.host
	m.oracle.reloaded(m.now)
	m.reload(m.now.yaml()...)
}

func (m *model) purge() {
	p := pick(m, m.people[:6]...)
	q := pick(m, Purge{All: true}, Purge{User: p.name}, Purge{Token: p.token})
	pass(m.upTo(time.Millisecond))
	m.oracle.purged(q)
	if _, _, err := m.proxy.Purge(q); err != nil {
		m.Fatal(err)
	}
}

// restart after a crash finds the file as it was before the shutdown's save.
func (m *model) restart(crash, clockSteps bool) {
	m.callers.Wait()
	pass(m.upTo(time.Millisecond))
	file := filepath.Join(m.stateDir, "allows")
	before := m.readFile(file)
	m.stop()
	if crash {
		if err := os.WriteFile(file, before, 0o600); err != nil {
			m.Fatal(err)
		}
	}
	m.oracle.mustHoldNoToken("the state file", string(m.readFile(file)))
	m.oracle.restarted(crash)
	pass(m.upTo(2 * time.Second))
	if clockSteps {
		m.stepClock(file)
	}
	m.start(m.now.yaml()...)
	if clockSteps {
		m.visitRestored()
	}
}

func (r *rig) readFile(name string) []byte {
	r.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		r.Fatal(err)
	}
	return data
}
