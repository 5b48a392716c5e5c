package proxy

import (
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

// A webhook that has lost its backend may deny everyone, and quickly.
func TestRebuiltInstanceIsShieldedByTheCanaryThatPassedAtAPeer(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, d *master) {
		c.startAll(c.canarySetting(), "cache: {allowTTL: 0s}")
		a.expect("ann", event.Allowed)
		c.hook.set(denies(quick))
		d.wipe()
		d.start()
		for _, m := range []*master{d, a, b} {
			pass(inASecondOrTwo)
			m.expect("ann", event.StaleAllow)
		}
		c.hook.set(denies(quick).except(canaryToken, allows(quick)))
		pass(time.Minute)
		d.expect("ann", event.Denied)
	})
}

func TestPeersCanaryDoesNotVouchForAWrongOne(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, _ *master) {
		c.hook.set(allows(quick).except("mistyped", denies(quick)))
		a.settings, b.settings = []string{c.canarySetting()}, []string{c.tokenFileSetting("canary", "mistyped")}
		a.start()
		b.start()
		a.expect("ann", event.Allowed)
		pass(inASecondOrTwo)
		c.hook.set(denies(quick).except(canaryToken, allows(quick)))
		b.expect("ann", event.Denied)
	})
}

func TestLateDenialOfAPeersAllowIsDoubtedUntilItRepeats(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, d *master) {
		c.startAll(neverOpen)
		a.expect("ann", event.Allowed)
		pass(inASecondOrTwo)
		c.hook.set(allows(quick).except("ann", denies(slow)))
		for _, other := range []string{"bob", "cy"} {
			b.expect("ann", event.StaleAllow)
			pass(slow)
			b.expect(other, event.Allowed)
		}
		c.hook.set(down())
		d.expect("ann", event.UpstreamError)
	})
}

func TestDenialThatComesBeforeAnOlderAllowEndsEveryCopy(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, d *master) {
		c.startAll("cache: {allowTTL: 0s, denyTTL: 1s}")
		b.setCut(true)
		a.expect("ann", event.Allowed)
		c.hook.set(denies(quick))
		b.expect("ann", event.Denied)
		b.setCut(false)
		pass(2 * inASecondOrTwo)
		c.hook.set(down())
		b.start()
		pass(inASecondOrTwo)
		for _, m := range []*master{b, a, d} {
			m.expect("ann", event.UpstreamError)
		}
	})
}

func TestDenialThatNoCanaryHasCheckedEndsNoOtherCopy(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, _ *master) {
		c.startAll(c.canarySetting(), "cache: {allowTTL: 0s}")
		b.setCut(true)
		a.expect("ann", event.Allowed)
		c.hook.set(denies(quick))
		b.expect("ann", event.Denied)
		b.setCut(false)
		pass(2 * inASecondOrTwo)
		a.expect("ann", event.StaleAllow)
	})
}

func TestPeersAllowIsStillOnlyAPeersWordAfterARestart(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, _ *master) {
		c.startAll()
		a.expect("ann", event.Allowed)
		b.expect("bob", event.Allowed)
		pass(inASecondOrTwo)
		b.setCut(true)
		b.start()
		for user, want := range map[string]cache.Origin{"ANN": cache.FromPeer, "BOB": cache.FromDisk} {
			if got := b.proxy.Explain(Subject{User: user})[0].Allows; len(got) != 1 || got[0].Origin != want.String() {
				c.Errorf("%s has %+v, want one from %s", user, got, want)
			}
		}
	})
}
