package proxy

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/peers"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

func TestDenialAtOnePeerEndsACallThatHangsAtAnother(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, _ *master) {
		c.startAll("deadline: 20s")
		c.hook.set(allows(10 * time.Second))
		c.callers.Go(func() { a.ask(tokenReview("ann")) })
		pass(time.Second)
		c.hook.set(denies(quick))
		b.expect("ann", event.Denied)
		pass(inASecondOrTwo)
		a.expect("ann", event.Denied)
	})
}

func TestDenialAtAPeerThatHoldsNoCopy(t *testing.T) {
	for name, canary := range map[string]bool{"no canary": false, "a canary": true} {
		t.Run(name, func(t *testing.T) {
			onControlPlane(t, func(c *controlPlane, a, b, d *master) {
				var settings []string
				if canary {
					settings = append(settings, c.canarySetting())
				}
				c.startAll(settings...)
				b.settings = append(slices.Clone(settings), "cache: {staleFor: 0s}")
				b.reload()
				a.expect("ann", event.Allowed)
				pass(inASecondOrTwo)
				c.hook.set(allows(quick).except("ann", denies(quick)))
				b.expect("ann", event.Denied)
				pass(2 * inASecondOrTwo)
				c.hook.set(down())
				a.expect("ann", event.UpstreamError)
				d.expect("ann", event.UpstreamError)
			})
		})
	}
}

func TestDenialInTheMiddleOfAKeyRotation(t *testing.T) {
	for denier := range 2 {
		onControlPlane(t, func(c *controlPlane, a, b, d *master) {
			for _, m := range c.masters {
				m.keys = []peers.Key{{1}, {2}}
			}
			c.startAll()
			a.keys = []peers.Key{{2}, {1}}
			a.reload()
			c.masters[1-denier].expect("ann", event.Allowed)
			pass(inASecondOrTwo)
			c.hook.set(denies(quick))
			c.masters[denier].expect("ann", event.Denied)
			pass(inASecondOrTwo)
			c.hook.set(down())
			c.masters[1-denier].expect("ann", event.UpstreamError)
			d.expect("ann", event.UpstreamError)
			if got := b.proxy.Peers(); got.Peers[0].KeyFingerprints[0] != got.KeyFingerprints[1] || got.Peers[1].KeyFingerprints[0] != got.KeyFingerprints[0] {
				c.Errorf("the rotation shows as %+v", got)
			}
		})
	}
}

func TestAccessDenialWithAnEvaluationErrorReachesPeers(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, _ *master) {
		c.startAll() // with no staleFor, the allow does not travel
		c.hook.set(permits(quick))
		c.check(a.ask(accessReview("ann")), event.Allowed)
		c.hook.set(replies(quick, 200, `{"status":{"denied":true,"evaluationError":"partial"}}`))
		c.check(b.ask(accessReview("ann")), event.Forwarded)
		pass(inASecondOrTwo)
		c.check(a.ask(accessReview("ann")), event.Forwarded)
	})
}

func TestGroupThatIsLostAtOnePeerIsLostAtAll(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, _ *master) {
		c.startAll(neverFresh)
		c.hook.set(annIn(`"admins"`))
		a.expect("laptop", event.Allowed)
		c.hook.set(annIn(``))
		b.expect("phone", event.Allowed)
		pass(inASecondOrTwo)
		c.hook.set(down())
		for _, m := range c.masters {
			m.expect("laptop", event.UpstreamError)
			m.expect("phone", event.StaleAllow)
		}
	})
}

func TestUserWhoIsBackAfterAPurgeOutlastsARestart(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, _ *master) {
		c.startAll()
		a.expect("ann", event.Allowed)
		a.purge(Subject{User: "ann"})
		pass(time.Second)
		a.expect("ann", event.Allowed)
		pass(inASecondOrTwo)
		c.hook.set(down())
		c.startAll()
		a.expect("ann", event.StaleAllow)
		b.expect("ann", event.StaleAllow)
	})
}

func TestPeerWithAnotherConfigIsNamed(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, d *master) {
		c.startAll("name: hook")
		b.settings = []string{"name: renamed", "refuse: [{user: X}]"}
		b.reload()
		a.expect("ann", event.Allowed)
		pass(inASecondOrTwo)
		if problems := a.proxy.Peers().Problems(); len(problems) != 1 || !strings.Contains(problems[0], b.address+" runs another config") {
			c.Errorf("the problems are: %q; %s agrees", problems, d.address)
		}
		c.hook.set(down())
		b.expect("ann", event.StaleAllow)
	})
}

func TestRebuiltPeerSpreadsNoDenialFromBeforeItHeardOfTheCanary(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, _ *master) {
		c.startAll(c.canarySetting(), neverFresh)
		a.expect("ann", event.Allowed)
		pass(inASecondOrTwo)
		c.hook.set(denies(0))
		b.wipe()
		b.start()
		b.expect("ann", event.Denied)
		pass(2 * inASecondOrTwo)
		a.expect("ann", event.StaleAllow)
	})
}

func TestDenialReachesPeersThoughTheCanaryIsWrong(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, _ *master) {
		c.hook.set(denies(quick).except("ann", allows(quick)))
		c.startAll(c.canarySetting())
		b.settings = append(slices.Clone(b.settings), "cache: {staleFor: 0s}")
		b.reload()
		a.expect("ann", event.Allowed)
		c.hook.set(denies(quick))
		b.expect("ann", event.Denied)
		pass(2 * inASecondOrTwo)
		c.hook.set(down())
		a.expect("ann", event.UpstreamError)
	})
}

func TestTokenThatIsAWordOfTheProtocolKeepsItsIdentityAtAPeer(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, _ *master) {
		c.startAll()
		c.hook.set(annIn(`"users"`))
		for _, token := range []string{"user", "group", "name", "v1", "auth"} {
			want := a.expect(token, event.Allowed).Body.String()
			pass(inASecondOrTwo)
			c.hook.set(replies(quick, 429, ""))
			if got := b.expect(token, event.StaleAllow).Body.String(); got != want {
				c.Errorf("%s got %s, want %s", token, got, want)
			}
			c.hook.set(annIn(`"users"`))
		}
	})
}

func TestDenialFromAnOutageIsBriefWhereAPeerEndedTheAllow(t *testing.T) {
	onControlPlane(t, func(c *controlPlane, a, b, _ *master) {
		c.startAll(neverFresh)
		b.expect("node", event.Allowed)
		pass(inASecondOrTwo)
		c.hook.set(replies(quick, 401, ""))
		for _, m := range []*master{a, b, b} {
			m.expect("node", event.Denied)
			pass(inASecondOrTwo)
		}
		c.hook.set(allows(quick))
		b.expect("node", event.Allowed)
	})
}
