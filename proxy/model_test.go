package proxy

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

var modelSeeds = flag.Uint64("model.seeds", 12, "how many seeds TestModel runs")

const (
	modelSteps    = 250
	modelDeadline = time.Second
	modelTimeout  = 8 * time.Second
	// marker is in every token, so that a search for it finds any of them.
	marker = "SECRET"
)

// TestModel puts a proxy through random histories, and has an oracle judge each
// call and each reply. A seed fixes the steps; the cache's jitter stays random.
// To repeat one: go test ./proxy -run 'TestModel/seed_7$' -count=20
func TestModel(t *testing.T) {
	t.Parallel()
	seen := map[Outcome]int{}
	ran := uint64(0)
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			ran++
			onFakeTime(t, func(r *rig) { newModel(r, seed, seen).run() })
		})
	}
	t.Log("outcomes: ", seen)
	if ran < 10 || t.Failed() {
		return
	}
	for _, outcome := range []Outcome{
		OutcomeAllowed, OutcomeDenied, OutcomeCachedAllow, OutcomeCachedDenial, OutcomeStaleAllow, OutcomeRefused, OutcomeForwarded,
		OutcomeDeadline, OutcomeCircuitOpen, OutcomeUpstreamError, OutcomeUnbelievedDenial, OutcomeQueueFull, OutcomeQueueTimeout, OutcomeCallerLeft,
	} {
		if seen[outcome] == 0 {
			t.Errorf("no history reached %s, so the model says nothing of it", outcome)
		}
	}
}

type model struct {
	*rig
	rand   *rand.Rand
	oracle *oracle
	people []*person
	now    settings
}

func newModel(r *rig, seed uint64, seen map[Outcome]int) *model {
	m := &model{rig: r, rand: rand.New(rand.NewPCG(seed, 0))}
	expiry := time.Now().Add(m.upTo(4 * time.Minute)).Truncate(time.Second)
	m.people = []*person{
		{name: "ann", token: "a-" + marker}, {name: "bob", token: "b-" + marker}, {name: "cy", token: "c-" + marker},
		{name: "ann", token: "a2-" + marker},
		{name: "echo:e-" + marker, token: "e-" + marker},
		{name: "jo", token: jwt(fmt.Sprintf(`{"exp":%d}`, expiry.Unix()), marker), expiry: expiry},
		{token: "junk-" + marker}, {token: jwt(`{"iss":"kubernetes/serviceaccount"}`, marker)},
	}
	m.oracle = newOracle(r.T, m.people, seen)
	m.now = settings{host: "a.test", cap: 2, allowTTL: 5 * time.Second, denyTTL: 2 * time.Second, staleFor: 30 * time.Second}
	r.timeout, r.stateDir = modelTimeout, filepath.Join(r.TempDir(), "state")
	r.hook.set(m.oracle.webhook)
	return m
}

func (m *model) run() {
	m.oracle.reloaded(m.now)
	m.start(m.now.yaml()...)
	for step := 0; step < modelSteps && !m.Failed(); step++ {
		switch n := m.rand.IntN(100); {
		case n < 46:
			m.review(pick(m, m.people...))
		case n < 50:
			m.visitBounds(pick(m, m.people...), m.rand.IntN(2) == 0)
		case n < 55:
			for _, p := range m.people {
				m.review(p)
			}
		case n < 75:
			pass(m.upTo(pick(m, 50*time.Millisecond, time.Second, time.Second, 4*time.Second, 20*time.Second)))
		case n < 83:
			m.changeWebhook(pick(m, healthy, healthy, healthy, sluggish, sick, sick, failing, hanging, unreachable))
		case n < 87:
			m.oracle.setRevoked(pick(m, m.people...), m.rand.IntN(2) == 0)
		case n < 95:
			m.changeSettings()
		case n < 98:
			m.purge()
		default:
			m.restart(m.rand.IntN(2) == 0, m.rand.IntN(2) == 0)
		}
	}
	if !m.Failed() {
		m.recovers()
		m.searchForTokens()
	}
}

func pick[T any](m *model, choices ...T) T { return choices[m.rand.IntN(len(choices))] }

// upTo is fine-grained, so that unrelated events all but never share an instant.
func (m *model) upTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(m.rand.Int64N(int64(limit)))
}

// recovers checks that no history leaves a slot taken or a circuit jammed.
func (m *model) recovers() {
	m.changeWebhook(healthy)
	pass(2 * modelTimeout)
	if slots := m.status().Slots; slots.InUse != 0 || m.proxy.Sentinel() != nil {
		m.oracle.broke(promiseRecovery, "at rest, the slots are %+v", slots)
	}
	pass(10 * time.Second) // the longest denyTTL
	for _, p := range m.people {
		asked := m.oracle.asked(p)
		got := m.ask(tokenReview(p.token))
		if m.oracle.replied(asked, got); got.Code != 200 {
			m.oracle.broke(promiseRecovery, "long after the last fault, %q got %s", p.token, got.outcome)
		}
	}
}

func (m *model) searchForTokens() {
	var logs strings.Builder
	for _, entry := range m.logs.All() {
		fmt.Fprintln(&logs, entry.Message, entry.ContextMap())
	}
	status, err := json.Marshal(m.proxy.Status())
	if err != nil {
		m.Fatal(err)
	}
	m.oracle.mustHoldNoToken("the log", logs.String())
	m.oracle.mustHoldNoToken("the status page", string(status))
}
