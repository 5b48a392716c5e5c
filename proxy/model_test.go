package proxy

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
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
// call and each reply. A seed fixes the steps, and the proxy's jitter and secret.
// To repeat one: go test ./proxy -run 'TestModel$/seed_7$'
func TestModel(t *testing.T) {
	t.Parallel()
	seen := map[sighting]bool{}
	ran := uint64(0)
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			ran++
			got := runModel(t, seed, sabotage{})
			if maps.Copy(seen, got.seen); got.broken != "" {
				t.Errorf("broken promise: %s: %s", got.broken, got.evidence)
			}
		})
	}
	if ran < 10 || t.Failed() {
		return
	}
	everyKind := []event.Outcome{event.Forwarded, event.Deadline, event.UpstreamError, event.CallerLeft}
	cacheable := []event.Outcome{event.Allowed, event.Denied, event.CachedAllow, event.CachedDenial, event.StaleAllow, event.CircuitOpen, event.QueueTimeout}
	for kind, outcomes := range map[reviewKind][]event.Outcome{
		login:     slices.Concat(everyKind, cacheable, []event.Outcome{event.Refused, event.UnbelievedDenial, event.QueueFull}),
		access:    slices.Concat(everyKind, cacheable, []event.Outcome{event.NoOpinion, event.CachedNoOpinion}),
		admission: everyKind,
	} {
		for _, outcome := range outcomes {
			if !seen[sighting{kind, outcome}] {
				t.Errorf("no %s reached %s, so the model says nothing of it", kind, outcome)
			}
		}
	}
}

// model drives the proxy as kube-apiserver and an operator would, from outside.
type model struct {
	*rig
	rand   *rand.Rand
	oracle *oracle
	people []*person
	now    settings
	// objects counts the admission reviews made up so far.
	objects    int
	canaryFile string
	send       sender
	bug        sabotage
}

// sender takes a review to the proxy.
type sender func(ctx context.Context, body string) result

func runModel(t *testing.T, seed uint64, bug sabotage) history {
	t.Helper()
	var m *model
	onFakeTime(t, func(r *rig) {
		m = newModel(r, seed, bug)
		m.run()
	})
	return m.oracle.history
}

func newModel(r *rig, seed uint64, bug sabotage) *model {
	m := &model{rig: r, rand: rand.New(rand.NewPCG(seed, 0)), oracle: newOracle(), bug: bug}
	m.people = everyone(time.Now().Add(m.upTo(4 * time.Minute)).Truncate(time.Second))
	m.now = settings{
		host: "a.test", cap: 2, deadline: modelDeadline, canary: seed%2 == 1,
		tokens: lifetimes{5 * time.Second, 2 * time.Second, 30 * time.Second},
		access: lifetimes{3 * time.Second, time.Second, 12 * time.Second},
	}
	dir := r.TempDir()
	r.seed = seed
	r.timeout, r.stateDir, m.canaryFile = modelTimeout, filepath.Join(dir, "state"), filepath.Join(dir, "canary")
	m.writeFile(m.canaryFile, []byte(m.oracle.canary.token))

	m.send = func(ctx context.Context, body string) result { return r.serve(post(ctx, "/", body)) }
	if bug.send != nil {
		m.send = bug.send(m.send)
	}
	webhook := behaviour(m.oracle.webhook)
	if bug.wire != nil {
		webhook = bug.wire(webhook)
	}
	r.hook.set(webhook)
	return m
}

// config is what the proxy is told. Short of a planted bug, the oracle is told the same.
func (m *model) config() []string {
	s := m.now
	if m.bug.config != nil {
		m.bug.config(&s)
	}
	return s.yaml(m.canaryFile)
}

func (m *model) run() {
	m.oracle.reloaded(m.now)
	m.start(m.config()...)
	if m.bug.opening != nil {
		m.bug.opening(m)
	}
	for step := 0; step < modelSteps && m.oracle.content(); step++ {
		switch n := m.rand.IntN(100); {
		case n < 38:
			m.review(pick(m, m.people...))
		case n < 45:
			m.create()
		case n < 50:
			m.visitBounds(pick(m, m.people...), m.rand.IntN(2) == 0)
		case n < 55:
			for _, p := range m.people {
				m.review(p)
			}
		case n < 74:
			pass(m.upTo(pick(m, 50*time.Millisecond, time.Second, time.Second, 4*time.Second, 20*time.Second)))
		case n < 82:
			m.changeWebhook(pick(m, healthy, healthy, healthy, healthy, sluggish, sick, sick, denying, unsure, failing, hanging, unreachable))
		case n < 86:
			m.oracle.setRevoked(pick(m, m.people...), m.rand.IntN(2) == 0)
		case n < 87:
			m.oracle.setRevoked(m.oracle.canary.person, m.rand.IntN(3) == 0)
		case n < 95:
			m.changeSettings()
		case n < 98:
			m.purge()
		default:
			m.restart(m.rand.IntN(2) == 0, m.rand.IntN(2) == 0)
		}
	}
	if m.oracle.content() {
		m.recovers()
		m.searchForTokens()
	}
}

func pick[T any](m *model, choices ...T) T { return choices[m.rand.IntN(len(choices))] }

// upTo is fine-grained, so that unrelated events all but never share an instant.
func (m *model) upTo(limit time.Duration) time.Duration {
	return 1 + time.Duration(m.rand.Int64N(int64(limit)))
}

// recovers checks that no history leaves a slot taken, a circuit jammed or a
// revocation unheeded.
func (m *model) recovers() {
	m.changeWebhook(healthy)
	m.oracle.setRevoked(m.oracle.canary.person, false)
	pass(3*modelTimeout + 20*time.Second) // the last stalled call, then the longest lifetime
	// The canary may be out, but not for long.
	for i := 0; i < 10 && m.status().Slots.InUse != 0; i++ {
		pass(modelDeadline / 10)
	}
	slots := m.status().Slots
	m.oracle.expect(slots.InUse == 0 && m.proxy.Sentinel() == nil, promiseRecovery, "at rest, %d slots are in use", slots.InUse)
	for _, revoked := range []bool{false, true} {
		for _, p := range m.people {
			m.oracle.setRevoked(p, revoked)
			pass(m.upTo(time.Millisecond))
			asked := m.oracle.asked(p)
			got := m.send(m.Context(), p.review())
			m.oracle.replied(asked, got)
			answered := got.outcome != event.StaleAllow && strings.Contains(got.Body.String(), `"serial"`)
			m.oracle.expect(answered || got.outcome == event.Refused, promiseRecovery, "long after the last fault, %q got %s", p.token, got.outcome)
		}
		pass(m.now.tokens.allowTTL + m.now.access.allowTTL)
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
	defer m.oracle.step("search for tokens")()
	m.oracle.mustHoldNoToken("the log", logs.String())
	m.oracle.mustHoldNoToken("the status page", string(status))
}
