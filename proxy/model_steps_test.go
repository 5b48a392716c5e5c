package proxy

import (
	"bytes"
	"context"
	"fmt"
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
		m.oracle.replied(asked, m.send(ctx, p.review()))
	})
	synctest.Wait()
}

// create sends a new admission review, and at times its twin: even equal ones are
// neither merged nor answered from memory.
func (m *model) create() {
	m.objects++
	object := &person{kind: admission, name: pick(m, "ann", "bob"), token: fmt.Sprint("object-", m.objects), revoked: m.rand.IntN(3) == 0}
	m.review(object)
	if m.rand.IntN(3) == 0 {
		pass(m.upTo(modelDeadline))
		m.review(object)
	}
}

// visitBounds has someone return just before and after their allow's lifetimes
// end, with an outage between. Steps taken at random seldom land there.
func (m *model) visitBounds(p *person, revoked bool) {
	m.changeWebhook(healthy)
	m.oracle.setRevoked(p, false)
	began := time.Now()
	m.review(p)
	m.oracle.setRevoked(p, revoked)
	life := m.now.lifetimes(p.kind)
	for _, bound := range []time.Duration{life.allowTTL, life.allowTTL + life.staleFor} {
		for _, offset := range []time.Duration{-m.upTo(modelDeadline), m.upTo(modelDeadline / 4)} {
			pass(time.Until(began.Add(bound + offset)))
			m.review(p)
		}
		m.changeWebhook(pick(m, failing, unreachable, sick, denying))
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
	switch s := &m.now; m.rand.IntN(11) {
	case 0, 1:
		s.cap, s.growBy = 1+m.rand.IntN(5), pick(m, 0, 0, 1, 4)
	case 2:
		s.tokens.allowTTL, s.tokens.denyTTL = pick(m, 0, 2*time.Second, 20*time.Second), pick(m, 0, time.Second, 10*time.Second)
	case 3:
		s.tokens.staleFor = pick(m, 0, 3*time.Second, 10*time.Second, time.Minute)
	case 4:
		s.refuse = pick(m, "", "a", "b-", "junk")
	case 5:
		s.host = pick(m, "a.test", "b.test")
	case 6:
		s.access = lifetimes{pick(m, 0, time.Second, 8*time.Second), pick(m, 0, 3*time.Second), pick(m, 0, 5*time.Second, 40*time.Second)}
	case 7:
		s.denyAccess = !s.denyAccess
	case 8:
		s.denyAdmission = !s.denyAdmission
	case 9:
		s.canary = !s.canary
	default:
		s.observe = true
	}
	pass(m.upTo(time.Millisecond))
	m.host = m.now.host
	m.oracle.reloaded(m.now)
	m.reload(m.config()...)
}

func (m *model) purge() {
	p := pick(m, m.people[:6]...)
	q := pick(m, Subject{All: true}, Subject{User: p.name}, Subject{Token: p.token})
	pass(m.upTo(time.Millisecond))
	m.oracle.purged(q)
	if m.bug.purge != nil {
		m.bug.purge(m, q)
		return
	}
	m.mustPurge(q)
}

func (m *model) mustPurge(q Subject) {
	if _, _, err := m.proxy.Purge(q); err != nil {
		m.Fatal(err)
	}
}

// restart after a crash finds the file as it was before the shutdown's save.
func (m *model) restart(crash, clockSteps bool) {
	m.callers.Wait()
	pass(m.upTo(time.Millisecond))
	file := m.stateFile()
	before := m.readFile(file)
	m.stop()
	if crash {
		m.writeFile(file, before)
	}
	if m.bug.stopped != nil {
		m.bug.stopped(m)
	}
	m.oracle.expect(!bytes.Contains(m.readFile(file), []byte(marker)), promiseSecrecy, "the state file holds one")
	m.oracle.restarted(crash)
	pass(m.upTo(2 * time.Second))
	if clockSteps {
		m.stepClock(file)
	}
	m.start(m.config()...)
	if clockSteps {
		m.visitRestored()
	}
}

func (m *model) stateFile() string { return filepath.Join(m.stateDir, "allows") }

func (m *model) writeFile(name string, data []byte) {
	m.Helper()
	if err := os.WriteFile(name, data, 0o600); err != nil {
		m.Fatal(err)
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
