package proxy

import (
	"fmt"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

// TestRankByFamily has tokens of one family fail, and good ones of another or the same.
func TestRankByFamily(t *testing.T) {
	t.Parallel()
	junk := func(i int) string { return fmt.Sprint("k8s-aws-v1.bad-", i) }
	flooded := func(name string, login func(int) query, targets ...target) load {
		return load{
			name: name, targets: targets,
			webhook: func(c *cluster) behaviour {
				c.hook.setWorkers(syncWorkers)
				return denyingBadTokens(2 * time.Second)
			},
			play: func(c *cluster) {
				c.steadily(30, 30*time.Second, func(i int) { c.once(culprits, loginOf(junk(i))) })
				c.steadily(2, 30*time.Second, func(i int) { c.insist(users, login(i), 3, time.Second) })
			},
		}
	}
	sameFamily := func(i int) query { return loginOf(fmt.Sprint("k8s-aws-v1.good-", i)) }
	foreignAccount := func(i int) query {
		return loginOf(jwt(fmt.Sprintf(`{"iss":"https://other.test","sub":"system:serviceaccount:a:app-%d"}`, i), "good"))
	}
	checkLoads(t, []load{
		flooded("logins of another family pass at once", newLogin, users.failing().atMost(10), users.neverIn().is(0)),
		flooded("logins of the same family pass on a retry", sameFamily, users.neverIn().atMost(2)),
		{
			name: "a few expired tokens do not hold back a burst", targets: noneFail(),
			webhook: always(grants(usual).unless(about("bad"), denies(usual))),
			play: func(c *cluster) {
				for i := range 5 {
					c.once(culprits, loginOf(junk(i)))
				}
				burstOf(1000, sameFamily)(c)
			},
		}, {
			name: "service accounts that the webhook does accept are not shut out by those it does not", targets: []target{users.neverIn().is(0)},
			webhook: always(denyingBadTokens(incidentStall)),
			play: func(c *cluster) {
				c.once(users, foreignAccount(-1))
				c.steadily(30, 20*time.Second, func(i int) { c.once(culprits, loginOf(accountToken(i))) })
				c.steadily(1, 20*time.Second, func(i int) { c.insist(users, foreignAccount(i), 3, time.Second) })
			},
		},
	})
}

func TestOpenCircuitDoesNotTrapAReturningUser(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("breaker: {openFor: 1h}", "limits: {maxQueue: 0}")
		for i := range 6 {
			r.beginAsking(tokenReview(fmt.Sprint("user-", i)))
		}
		turnedAway := []string{"junk-1", "junk-2", "junk-3", "junk-4", "junk-5", "ann"}
		for _, token := range turnedAway {
			r.expect(token, event.QueueFull)
		}
		pass(time.Second)
		r.hook.set(allows(quick).except("junk", hangs()))
		for _, token := range turnedAway[:5] {
			r.beginAsking(tokenReview(token))
		}
		r.expect("bob", event.Allowed)
		pass(4 * time.Second)
		r.expect("ann", event.CircuitOpen, event.Allowed)
	})
}
