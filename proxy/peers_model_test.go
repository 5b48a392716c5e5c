package proxy

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/peers"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

var peerSeeds = flag.Int("peer-seeds", 20, "histories of three instances to check")

const (
	peerPromiseRealAllow = "every allow is one that the webhook gave for this token"
	peerPromiseBound     = "no allow is given past its bound"
	peerPromiseEnded     = "no instance gives an allow after hearing of its purge or denial"
	peerPromiseShared    = "once the network is calm, an allow reaches every instance"

	peerModelSettings = "cache: {allowTTL: 5s, staleFor: 55s, denyTTL: 1s}"
	peerModelBound    = time.Minute
)

// peerModel plays a random history on three instances, and judges each allow by
// the webhook's own record. It knows nothing of how the instances talk.
type peerModel struct {
	*controlPlane
	random *rand.Rand
	bug    peerBug
	// rotation counts the steps of key rotation, each of which is one instance's.
	rotation int

	record sync.Mutex
	// given are the webhook's allows, by serial number.
	given   []givenAllow
	revoked map[string]bool
	broken  bool
	latency time.Duration

	endings []*ending
	// failed is the first promise that did not hold.
	failed string
	trace  []string
	stale  int
}

type givenAllow struct {
	token string
	sent  time.Time
	// excused is how far clocks have since been set back while an instance was off.
	excused time.Duration
}

// ending is a purge, or a denial of a standing allow.
type ending struct {
	// token is empty for all.
	token  string
	at     time.Time
	denial bool
	heard  map[*master]bool
}

func (m *peerModel) note(format string, args ...any) {
	m.trace = append(m.trace, time.Now().Format("04:05.000 ")+fmt.Sprintf(format, args...))
}

func (m *peerModel) fail(promise, format string, args ...any) {
	if m.failed == "" {
		m.note("BROKEN: "+format, args...)
		m.failed, m.trace = promise, []string{strings.Join(m.trace, "\n")}
	}
}

func (m *peerModel) webhook(q question) reaction {
	m.record.Lock()
	defer m.record.Unlock()
	switch {
	case m.broken:
		return down()(q)
	case m.revoked[q.token]:
		return denies(0)(q)
	}
	m.given = append(m.given, givenAllow{token: q.token, sent: time.Now()})
	return reaction{after: m.latency, body: fmt.Sprintf(`{"status":{"authenticated":true,"user":{"uid":"%d","username":%q}}}`, len(m.given), "user-"+q.token)}
}

func (m *peerModel) atWebhook(do func()) {
	m.record.Lock()
	defer m.record.Unlock()
	do()
}

func (m *peerModel) review(on *master, token string) result {
	pass(time.Microsecond)
	standing := on.proxy.Status()[0].Cache.Allows
	got := on.ask(tokenReview(token))
	var reply struct{ Serial int }
	_, uid, _ := strings.Cut(got.Body.String(), `"uid":"`)
	_, _ = fmt.Sscanf(uid, "%d", &reply.Serial) // a failure has no serial
	m.note("%s reviews %s: %s %d", on.address, token, got.outcome, reply.Serial)
	if got.outcome == event.Denied && got.took == 0 && on.proxy.Status()[0].Cache.Allows < standing {
		m.endings = append(m.endings, &ending{token, time.Now(), true, map[*master]bool{on: true}})
	}
	if !strings.Contains(got.Body.String(), `"authenticated":true`) {
		return got
	}
	var allow givenAllow
	m.atWebhook(func() {
		if reply.Serial > 0 && reply.Serial <= len(m.given) {
			allow = m.given[reply.Serial-1]
		}
	})
	if got.outcome == event.StaleAllow {
		m.stale++
	}
	switch age := time.Since(allow.sent); {
	case allow.token != token:
		m.fail(peerPromiseRealAllow, "%s", got.Body)
	case age >= peerModelBound+allow.excused:
		m.fail(peerPromiseBound, "it is %s old", age)
	case slices.ContainsFunc(m.endings, func(e *ending) bool {
		return e.heard[on] && (e.token == "" || e.token == token) && allow.sent.Before(e.at)
	}):
		m.fail(peerPromiseEnded, "it was sent %s ago", age)
	}
	return got
}

func oneOf[T any](m *peerModel, choices ...T) T { return choices[m.random.IntN(len(choices))] }

func (m *peerModel) upTo(limit time.Duration) time.Duration {
	return time.Duration(m.random.Int64N(int64(limit)))
}

func (m *peerModel) step() {
	tokens := []string{"ann", "bob", "cy"}
	on, token := oneOf(m, m.masters...), oneOf(m, tokens...)
	if on.proxy == nil {
		m.restart(on)
		return
	}
	switch m.random.IntN(16) {
	case 0, 1, 2:
		m.review(on, token)
	case 3: // a call that other steps overtake
		m.atWebhook(func() { m.latency = m.upTo(2 * time.Second) })
		m.callers.Go(func() { on.ask(tokenReview(token)) })
		pass(time.Millisecond)
		m.atWebhook(func() { m.latency = quick })
	case 4:
		m.atWebhook(func() { m.revoked[token] = !m.revoked[token] })
		m.review(on, token)
	case 5, 6:
		m.purge(on, token)
	case 7:
		cut := oneOf(m, true, false)
		m.note("%s is cut off: %t", on.address, cut)
		on.setCut(cut)
	case 8:
		m.change(func() { m.rough = !m.rough })
	case 9, 10:
		m.halt(on)
	case 11:
		m.rotate()
	case 12:
		m.calm()
	case 13:
		pass(m.upTo(30 * time.Second))
	default:
		m.outage(tokens)
	}
	pass(m.upTo(time.Second))
}

func (m *peerModel) outage(tokens []string) {
	m.atWebhook(func() { m.broken = true })
	for _, on := range m.masters {
		for _, token := range tokens {
			if on.proxy != nil {
				m.review(on, token)
			}
		}
	}
	m.atWebhook(func() { m.broken = false })
}

func (m *peerModel) purge(on *master, token string) {
	q := oneOf(m, Subject{Token: token}, Subject{Token: token}, Subject{User: "user-" + token}, Subject{All: true})
	e := &ending{token: token, at: time.Now(), heard: map[*master]bool{on: true}}
	if q.All {
		e.token = ""
	}
	confirmed := on.purge(q)
	m.note("%s has purged %q, confirmed by %v", on.address, e.token, confirmed)
	for _, other := range m.masters {
		e.heard[other] = other == on || slices.Contains(confirmed, other.address)
	}
	m.endings = append(m.endings, e)
}

// halt is a stop, a crash, or the loss of the disk.
func (m *peerModel) halt(on *master) {
	how, saved := oneOf(m, "stops", "stops", "crashes", "loses its disk"), on.load()
	m.note("%s %s", on.address, how)
	on.stop()
	switch how {
	case "crashes":
		on.save(saved)
	case "loses its disk":
		on.wipe()
	}
	if m.bug.stopped != nil && how != "loses its disk" {
		m.bug.stopped(on)
	}
	for _, e := range m.endings {
		e.heard[on] = e.heard[on] && (how == "stops" || how == "crashes" && !e.denial)
	}
	if how != "loses its disk" && oneOf(m, true, false) {
		off := m.upTo(20 * time.Second)
		pass(off)
		back := oneOf(m, off, off, off+time.Minute, -m.upTo(30*time.Second))
		m.note("its clock is set back by %s", back)
		on.setClockBack(back)
		m.atWebhook(func() {
			for i := range m.given {
				m.given[i].excused += max(back, 0)
			}
		})
	}
}

func (m *peerModel) restart(on *master) {
	m.note("%s starts", on.address)
	on.start()
}

// rotate takes the next step of a key rotation, as the docs describe one.
func (m *peerModel) rotate() {
	on, round := m.masters[m.rotation%3], m.rotation/3
	old, next := peers.Key{byte(round/3 + 1)}, peers.Key{byte(round/3 + 2)}
	on.keys = [][]peers.Key{{old, next}, {next, old}, {next}}[round%3]
	m.rotation++
	m.note("%s takes step %d of a rotation", on.address, round%3+1)
	if on.proxy != nil {
		on.reload()
	}
}

// calm mends the network and starts everyone. What anyone has heard, all then have.
func (m *peerModel) calm() {
	m.note("calm")
	m.change(func() { m.rough, m.cut = false, map[string]bool{} })
	for _, on := range m.masters {
		if on.proxy == nil {
			m.restart(on)
		}
	}
	pass(8 * time.Second) // the wait for a lost answer, and a second or two
	for _, e := range m.endings {
		known := slices.ContainsFunc(m.masters, func(on *master) bool { return e.heard[on] })
		for _, on := range m.masters {
			e.heard[on] = known
		}
	}
}

func runPeerModel(t *testing.T, seed uint64, bug peerBug) (m *peerModel) {
	onControlPlane(t, func(c *controlPlane, first, _, _ *master) {
		m = &peerModel{controlPlane: c, random: rand.New(rand.NewPCG(seed, 0)), bug: bug, revoked: map[string]bool{}, latency: quick}
		c.seed, c.rough = seed, seed%2 == 0
		if bug.tamper != nil {
			c.tamper = bug.tamper()
		}
		c.hook.set(m.webhook)
		// One instance has served alone, under a secret of its own.
		keys := first.keys
		first.keys, first.settings = nil, []string{peerModelSettings}
		first.start()
		m.review(first, "ann")
		first.keys = keys
		c.startAll(peerModelSettings, neverOpen)
		for i := m.random.IntN(9); i > 0; i-- {
			m.rotate()
		}
		for i := 0; i < 60 && m.failed == ""; i++ {
			m.step()
		}
		m.calm()
		m.review(first, "newcomer")
		pass(inASecondOrTwo)
		m.atWebhook(func() { m.broken = true })
		for _, on := range c.masters[1:] {
			if got := m.review(on, "newcomer"); got.outcome != event.StaleAllow {
				m.fail(peerPromiseShared, "%s", got.outcome)
			}
		}
	})
	return m
}

func TestModelOfThreeInstances(t *testing.T) {
	t.Parallel()
	stale, endings := 0, 0
	for seed := range uint64(*peerSeeds) {
		m := runPeerModel(t, seed, peerBug{})
		if m.failed != "" {
			t.Fatalf("seed %d broke %q:\n%s", seed, m.failed, m.trace[0])
		}
		stale, endings = stale+m.stale, endings+len(m.endings)
	}
	if t.Logf("%d stale allows, %d purges and denials", stale, endings); stale < 3**peerSeeds || endings < 3**peerSeeds {
		t.Error("too little happened for the run to mean anything")
	}
}
