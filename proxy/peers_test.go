package proxy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/peers"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

// inASecondOrTwo is how long news takes to reach every peer.
const inASecondOrTwo = 2 * time.Second

// down fails each call at once, in a way that is not worth a retry.
func down() behaviour { return replies(0, 404, "") }

// neverOpen keeps each failure the webhook's own.
const neverOpen = "breaker: {failures: 100000}"

func TestPeersAllowIsForStaleUseOnlyAndKeepsItsBound(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, d *master) {
		c.startAll("cache: {allowTTL: 10s, staleFor: 1m}", neverOpen)
		b.settings = []string{"cache: {allowTTL: 1h, staleFor: 1h}", neverOpen}
		d.settings = []string{"cache: {allowTTL: 10s, staleFor: 20s}", neverOpen}
		b.reload()
		d.reload()
		sent := time.Now()
		expiring := jwt(fmt.Sprintf(`{"exp":%d}`, sent.Add(20*time.Second).Unix()), "sig")
		for _, token := range []string{"ann", "bob", expiring} {
			a.expect(token, event.Allowed)
		}
		pass(inASecondOrTwo)
		b.expect("bob", event.Allowed)
		c.hook.set(down())
		b.expect(expiring, event.StaleAllow)
		b.settings[0] = "cache: {allowTTL: 1h, staleFor: 1h1s}"
		b.reload()
		pass(time.Until(sent.Add(20 * time.Second)))
		b.expect(expiring, event.UpstreamError)
		for _, end := range []struct {
			*master
			after time.Duration
		}{{d, 30 * time.Second}, {b, 71 * time.Second}} {
			pass(time.Until(sent.Add(end.after - 100*time.Millisecond)))
			end.expect("ann", event.StaleAllow)
			pass(100 * time.Millisecond)
			end.expect("ann", event.UpstreamError)
		}
	})
}

func TestAccessAllowsTravelAndArePurged(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, _ *master) {
		c.startAll("authorization: {staleFor: 5m}")
		c.hook.set(replies(quick, 200, `{"status":{"allowed":true}}`))
		c.check(a.ask(accessReview("ann")), event.Allowed)
		pass(inASecondOrTwo)
		c.hook.set(down())
		c.check(b.ask(accessReview("ann")), event.StaleAllow)
		a.purge(Subject{User: "ann"})
		c.check(b.ask(accessReview("ann")), event.UpstreamError)
	})
}

func TestDenialEndsEveryCopy(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, d *master) {
		c.startAll()
		a.expect("ann", event.Allowed)
		pass(inASecondOrTwo)
		c.hook.set(denies(quick))
		b.expect("ann", event.Denied)
		pass(inASecondOrTwo)
		c.hook.set(down())
		a.expect("ann", event.UpstreamError)
		d.expect("ann", event.UpstreamError)
	})
}

func TestAllowOutlivesTheInstanceThatWasGivenIt(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, d *master) {
		c.startAll()
		d.setCut(true)
		a.expect("ann", event.Allowed)
		pass(inASecondOrTwo)
		a.wipe()
		c.hook.set(down())
		d.setCut(false)
		pass(inASecondOrTwo)
		d.expect("ann", event.StaleAllow)
		b.stop()
		d.start()
		a.start()
		pass(inASecondOrTwo)
		a.expect("ann", event.StaleAllow)
	})
}

func TestCatchingUpTakesManyPieces(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, _ *master) {
		const users = 60
		a.start()
		c.hook.set(replies(0, 200, `{"status":{"authenticated":true,"user":{"username":"`+strings.Repeat("x", 50<<10)+`"}}}`))
		for i := range users {
			a.expect(fmt.Sprint("user", i), event.Allowed)
		}
		largest := 0
		c.change(func() {
			c.tamper = func(_, _ string, message []byte) []byte {
				largest = max(largest, len(message))
				return message
			}
		})
		b.start()
		pass(100 * time.Millisecond)
		got := b.proxy.Status()[0].Cache.Allows
		c.change(func() {
			if got != users || largest > 2<<20 {
				c.Errorf("%d of %d allows came, in pieces of up to %d bytes", got, users, largest)
			}
		})
	})
}

func TestPurgeReachesAnInstanceThatWasOff(t *testing.T) {
	for name, step := range map[string]time.Duration{"a true clock": 0, "a clock set back past the purge": 4 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			onControlPlane(t, func(c *controlPlane, a, b, d *master) {
				c.startAll()
				d.expect("ann", event.Allowed)
				d.expect("bob", event.Allowed)
				d.stop()
				if got := a.purge(Subject{Token: "ann"}); !slices.Equal(got, []string{b.address}) {
					c.Errorf("confirmed by %v", got)
				}
				a.wipe()
				pass(5 * time.Minute)
				b.start()
				c.hook.set(down())
				d.setClockBack(step)
				d.start()
				if took := d.expect("ann", event.UpstreamError).took; took != 2*time.Second {
					c.Errorf("with one peer silent, it waited %s for news", took)
				}
				d.expect("bob", event.StaleAllow)
				b.expect("ann", event.UpstreamError)
			})
		})
	}
}

func TestPurgeOutlastsAClockSetBackToBeforeTheLastSave(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, _ *master) {
		c.startAll()
		b.expect("ann", event.Allowed)
		b.expect("bob", event.Allowed)
		a.setCut(true)
		a.purge(Subject{Token: "ann"})
		a.stop()
		a.setClockBack(time.Hour)
		a.setCut(false)
		a.start()
		pass(inASecondOrTwo)
		c.hook.set(down())
		a.expect("ann", event.UpstreamError)
		b.expect("ann", event.UpstreamError)
		a.expect("bob", event.StaleAllow)
	})
}

func TestPurgeNamesAPeerWhoseMessagesGoToAnother(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, d *master) {
		c.startAll()
		c.change(func() { c.diverted = map[string]string{d.address: b.address} })
		for range 2 {
			pass(inASecondOrTwo)
			a.purge(Subject{All: true})
			receipts := a.proxy.ConfirmPurges(c.Context()).Peers
			if len(receipts) != 2 || receipts[1].Confirmed || !strings.Contains(receipts[1].Detail, b.address+" answers") {
				c.Errorf("the receipts are %+v", receipts)
			}
			a.start()
		}
	})
}

func TestWaitAfterAStartEndsOnceEveryPeerIsHeard(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, _, _ *master) {
		c.startAll()
		a.expect("ann", event.Allowed)
		c.hook.set(down())
		a.start()
		if took := a.expect("ann", event.StaleAllow).took; took > 10*time.Millisecond {
			c.Errorf("it waited %s", took)
		}
	})
}

func TestAllowAfterAPurgeStandsEverywhere(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, d *master) {
		c.startAll()
		a.purge(Subject{All: true})
		pass(time.Second)
		a.expect("ann", event.Allowed)
		for _, m := range c.masters {
			m.stop()
		}
		d.wipe()
		pass(time.Minute)
		c.hook.set(down())
		c.startAll()
		for _, m := range []*master{a, b, d} {
			m.expect("ann", event.StaleAllow)
		}
	})
}

func TestJoiningAndRotatingTheKeyLoseNoAllowAndNoPurge(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, d *master) {
		a.keys = nil
		a.start()
		users := []string{"alone", "thief"}
		for _, token := range users {
			a.expect(token, event.Allowed)
		}
		a.keys = b.keys
		c.startAll(neverOpen)
		for i, keys := range [][]peers.Key{{{1}, {2}}, {{2}, {1}}, {{2}}} {
			for j, m := range c.masters {
				m.keys = keys
				m.reload()
				users = append(users, fmt.Sprint("user", i, j))
				m.expect(users[len(users)-1], event.Allowed)
				pass(inASecondOrTwo)
			}
		}
		c.hook.set(down())
		pass(time.Minute)
		b.purge(Subject{Token: "thief"})
		d.wipe()
		d.start()
		b.start()
		for _, m := range c.masters {
			m.expect("thief", event.UpstreamError)
			for _, token := range slices.Delete(slices.Clone(users), 1, 2) {
				m.expect(token, event.StaleAllow)
			}
		}
	})
}

func TestPurgeFindsAnAllowUnderASecretThatItNeverKnew(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, _ *master) {
		b.keys = nil
		b.start()
		b.expect("ann", event.Allowed)
		b.expect("bob", event.Allowed)
		a.start()
		a.purge(Subject{User: "ANN"})
		b.keys = a.keys
		b.start()
		c.hook.set(down())
		for _, m := range []*master{b, a} {
			m.expect("ann", event.UpstreamError)
			m.expect("bob", event.StaleAllow)
		}
	})
}

func TestPeersThatDisagreeSharePurgesOnly(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, _ *master) {
		a.start()
		c.host = "b.test"
		b.start()
		a.expect("ann", event.Allowed)
		b.expect("bob", event.Allowed)
		pass(inASecondOrTwo)
		c.hook.set(down())
		b.expect("ann", event.UpstreamError)
		a.purge(Subject{User: "BOB"})
		b.expect("bob", event.UpstreamError)
		if problems := strings.Join(a.proxy.Peers().Problems(), "\n"); !strings.Contains(problems, b.address+" disagrees about") {
			c.Errorf("the problems are: %s", problems)
		}
		c.host = "a.test"
		b.reload()
		pass(inASecondOrTwo)
		b.expect("ann", event.StaleAllow)
	})
}

func TestSkewedClockIsToldOfAndCostsNothing(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, _ *master) {
		c.tamper = func(_, _ string, message []byte) []byte {
			return regexp.MustCompile(`"clock":"[^"]*"`).ReplaceAll(message, fmt.Appendf(nil, `"clock":%q`, time.Now().Add(-time.Hour).Format(time.RFC3339Nano)))
		}
		c.startAll()
		a.expect("ann", event.Allowed)
		pass(inASecondOrTwo)
		c.hook.set(down())
		b.expect("ann", event.StaleAllow)
		if problems := b.proxy.Peers().Problems(); len(problems) != 2 || !strings.Contains(problems[0], "by -3600 s") {
			c.Errorf("the problems are: %q", problems)
		}
	})
}
