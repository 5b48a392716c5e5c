package proxy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/status"
)

// causes says what status must blame, by the start of a load's name. The first
// entry that matches applies.
func causes() []cause {
	return []cause{
		{"1000 ", status.TroubleNone, "0 failed"},
		{"5000 nodes", status.TroubleNone, "0 failed"},
		{"600 at once", status.TroubleNone, "0 failed"},
		{"27 logins", status.TroubleNone, "0 failed"},
		{"an allow after", status.TroubleNone, "0 failed"},
		{"1% of calls hang", status.TroubleWebhook, "ran late"},
		{"5% of calls", status.TroubleWebhook, "ran late"},
		{"every call", status.TroubleWebhook, "ran late"},
		{"an access review is lost once", status.TroubleWebhook, "The latest call was answered"},
		{"300 stalling tokens", status.TroubleFlood, "got no answer"},
		{"20% of calls", status.TroubleWebhook, "The latest call was answered"},
		{"one stray 401", status.TroubleNone, "0 failed"},
		{"one token always", status.TroubleSources, "1 caller"},
		{"one user's", status.TroubleSources, "1 caller"},
		{"five objects", status.TroubleWebhook, "5 failed"},
		{"six clients retry tokens that get a 500, which", status.TroubleNone, "0 failed"},
		{"six clients", status.TroubleSources, "6 callers"},
		{"one admission path", status.TroubleSources, "1 path"},
		{"one user sends 150 access reviews a second, with a cap", status.TroubleLimits, "answers in time"},
		{"one user sends", status.TroubleNone, "0 failed"},
	}
}

type cause struct {
	load    string
	trouble status.Trouble
	says    string
}

func (want cause) check(c *cluster) {
	if got := c.status().Diagnosis; got.Trouble != want.trouble || !strings.Contains(got.Detail, want.says) {
		c.Errorf("after %s: got %s (%s), want %s and %q", c.elapsed(), got.Trouble, got.Detail, want.trouble, want.says)
	}
}

func TestStatusNamesTheCauseOnAnOrdinaryDay(t *testing.T) {
	t.Parallel()
	for _, l := range ordinaryLoads() {
		t.Run(l.name, func(t *testing.T) {
			i := slices.IndexFunc(causes(), func(c cause) bool { return strings.HasPrefix(l.name, c.load) })
			if i < 0 {
				t.Fatal("no cause is listed for this load")
			}
			l.run(t, cmp.Or(l.route, enforcing), causes()[i].check)
		})
	}
}

// checkThroughout plays a load, and checks the verdict every second for a while.
func (want cause) checkThroughout(t *testing.T, loads []load, from, to time.Duration) {
	t.Run(want.load, func(t *testing.T) {
		l := loads[slices.IndexFunc(loads, func(l load) bool { return l.name == want.load })]
		play := l.play
		l.play = func(c *cluster) {
			// The load waits for c.callers as it goes, so this keeps its own time.
			done := make(chan struct{})
			go func() {
				defer close(done)
				for time.Sleep(from); c.elapsed() <= to; time.Sleep(time.Second) {
					want.check(c)
				}
			}()
			play(c)
			<-done
		}
		l.run(t, enforcing, func(*cluster) {})
	})
}

func TestStatusTellsAFloodFromAnOutage(t *testing.T) {
	t.Parallel()
	for _, setup := range []string{"a cap of 13/", "no cap/"} {
		for _, want := range []cause{
			{setup + "service accounts", status.TroubleFlood, "Known users are being served"},
			{setup + "junk", status.TroubleFlood, "Known users are being served"},
			{setup + "an outage of 24s", status.TroubleWebhook, ""},
		} {
			want.checkThroughout(t, incidentLoads(), 6*time.Second, 23*time.Second)
		}
	}
}

func TestStatusNamesASickReplica(t *testing.T) {
	t.Parallel()
	for name, reason := range map[string]string{"one hangs": "stalls", "one answers 500": "errors", "one refuses connections": "unreachable"} {
		cause{name, status.TroubleReplica, sickReplica + " (" + reason + ")"}.checkThroughout(t, replicaLoads(), 6*time.Second, 30*time.Second)
	}
}

func TestStatusIsNotMisled(t *testing.T) {
	t.Parallel()
	nodesStart := func(n int) func(*cluster) {
		return func(c *cluster) {
			c.api.tokenTTL = 0
			c.atOnce(n, func(i int) { c.insist(nodes, loginOf(fmt.Sprint("node-", i)), 40, time.Second) })
		}
	}
	aBadTokenASecond := func(prefix string) func(*cluster) {
		return func(c *cluster) {
			streamOf(1, time.Minute, func(i int) query { return newLogin(i / 4) })(c)
			c.steadily(1, time.Minute, func(i int) { c.once(culprits, loginOf(fmt.Sprint(prefix, i))) })
		}
	}
	denyingBad := always(grants(usual).unless(about("bad"), denies(usual)))
	for _, row := range []struct {
		load
		trouble status.Trouble
		says    string
	}{
		{load{
			name: "a hung replica behind one address holds the slots", settings: capOf(8),
			webhook: sometimes(33, hangs()), play: streamOf(20, 50*time.Second, newLogin),
		}, status.TroubleWebhook, "ran late"},
		{load{
			name: "valid nodes start faster than the cap allows", settings: capOf(4),
			webhook: always(grants(usual)), play: nodesStart(600),
		}, status.TroubleLimits, "answers in time"},
		{load{
			name: "valid nodes start, and are denied until the webhook is warm", play: nodesStart(40),
			webhook: func(c *cluster) behaviour { return grants(usual).unless(c.during(0, 20*time.Second), denies(usual)) },
		}, status.TroubleWebhook, "and then allowed them"},
		{load{name: "valid nodes start, and all are denied", webhook: always(denies(usual)), play: nodesStart(40)}, status.TroubleDenials, "40 tokens"},
		{load{name: "a bad token a second", webhook: denyingBad, play: aBadTokenASecond("bad-")}, status.TroubleNone, "0 failed"},
		{load{name: "a bad token a second, just like the good ones", webhook: denyingBad, play: aBadTokenASecond("user-bad")}, status.TroubleNone, "0 failed"},
		{load{
			name: "users who are always new are suddenly all denied", play: streamOf(2, 50*time.Second, newLogin),
			webhook: func(c *cluster) behaviour {
				return grants(usual).unless(c.during(45*time.Second, forever), denies(quick))
			},
		}, status.TroubleWebhook, "look like those it allowed"},
		{load{
			name: "stale answers only cover refreshes", settings: []string{"cache: {allowTTL: 1s, staleAfter: 0s}"}, webhook: always(grants(usual)),
			play: func(c *cluster) {
				c.api.tokenTTL = 0
				streamOf(5, 20*time.Second, func(i int) query { return newLogin(i % 10) })(c)
				c.callers.Wait()
				if s := c.status(); s.Recent.Outcomes[event.StaleAllow] == 0 || !s.Cache.StaleRunsOut.IsZero() {
					c.Errorf("outcomes are %v, and stale answers run out at %s", s.Recent.Outcomes, s.Cache.StaleRunsOut)
				}
			},
		}, status.TroubleNone, "0 failed"},
	} {
		t.Run(row.name, func(t *testing.T) { row.run(t, enforcing, cause{row.name, row.trouble, row.says}.check) })
	}
}

func TestStatusSaysWhetherToEnforce(t *testing.T) {
	t.Parallel()
	for limit, want := range map[int]status.Safety{2: status.Unsafe, 8: status.TooEarly} {
		l := load{settings: capOf(limit), webhook: always(grants(usual)), play: streamOf(27, 20*time.Second, newLogin)}
		l.run(t, observing, func(c *cluster) {
			if got := c.status().Diagnosis.Enforcing; got.Safety != want {
				c.Errorf("with a cap of %d: got %+v, want %s", limit, got, want)
			}
			c.reload("mode: observe", "limits: {maxConcurrent: 9}")
			if got := c.status().Diagnosis.Enforcing; got.Safety != status.TooEarly {
				c.Errorf("with new settings: got %+v", got)
			}
		})
	}
}
