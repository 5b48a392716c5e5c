package proxy

import (
	"fmt"
	"time"
)

// erringLoads have errors that kube-apiserver would have got over by itself.
func erringLoads() []load {
	var loads []load
	for _, wrong := range []struct {
		name string
		behaviour
	}{{"a 500", errs(500)}, {"a 429", errs(429)}, {"a reset", resets()}} {
		for _, by := range []passage{enforcing, observing} {
			l := load{
				name: "20% of calls get " + wrong.name, route: by,
				webhook: sometimes(20, wrong.behaviour), play: streamOf(20, 30*time.Second, newLogin),
				targets: []target{users.failing().under(0.5)},
			}
			if by == enforcing {
				l.noProxy = noneFail()
			}
			loads = append(loads, l)
		}
	}
	const callsPerReview = "calls for each review"
	return append(loads, load{
		// The healthy start fills the budget for retries.
		name: "every call gets a 500", webhook: always(grants(usual)),
		play: func(c *cluster) {
			streamOf(20, 10*time.Second, newLogin)(c)
			c.callers.Wait()
			c.hook.set(errs(500))
			before := c.hook.used().calls
			c.steadily(20, 30*time.Second, func(i int) { c.once(culprits, loginOf(fmt.Sprint("later-", i))) })
			c.callers.Wait()
			c.record(callsPerReview, float64(c.hook.used().calls-before)/float64(len(c.tries[culprits])))
		},
		targets: []target{figure(callsPerReview).atMost(1.1)}, noProxy: []target{figure(callsPerReview).is(5)},
	}, load{
		name: "one stray 401 for a good token", webhook: onAttempt(1, errs(401)),
		play: func(c *cluster) {
			c.once("earlier", newLogin(0))
			time.Sleep(3 * time.Minute) // past both caches
			// The first retry comes after a second. The later ones find the moment.
			c.once(users, newLogin(0))
			time.Sleep(time.Second)
			c.insist(users, newLogin(0), 200, 100*time.Millisecond)
		},
		targets: []target{users.doneAfter().atMost(1.5)},
		noProxy: []target{users.doneAfter().between(1, 1.1), users.decided(undecided).is(50)},
	})
}

// poisonedLoads have reviews that always get a 500, among others that are fine.
func poisonedLoads() []load {
	poisoned := always(grants(usual).unless(about("poison"), errs(500)))
	beside := func(name string, bad, good func(int) query) load {
		return load{
			name: name, webhook: poisoned,
			play: func(c *cluster) {
				c.steadily(20, 20*time.Second, func(i int) { c.once(culprits, bad(i)) })
				streamOf(2, 20*time.Second, good)(c)
			},
			targets: noneFail(), noProxy: append(noneFail(), culprits.failing().is(100)),
		}
	}
	expiredTokens := func(c *cluster) {
		c.atOnce(6, func(i int) {
			for c.elapsed() < 30*time.Second {
				c.once(culprits, loginOf(fmt.Sprint("poison-", i)))
				time.Sleep(250 * time.Millisecond)
			}
		})
		time.Sleep(300 * time.Millisecond)
		c.steadily(1, 20*time.Second, func(i int) { c.insist(users, newLogin(i), 3, time.Second) })
	}
	// Under failurePolicy: Ignore, an object is admitted unless it is rejected.
	const forbidden group = "forbidden objects"
	keptOut := []target{forbidden.decided(rejected).is(100)}
	return []load{
		beside("one token always gets a 500", func(int) query { return loginOf("poison") }, newLogin),
		beside("one user's access reviews always get a 500", func(i int) query { return accessBy("poison", i) }, newAccess),
		beside("one user's objects always get a 500", func(i int) query { return createBy("poison", "/", i) }, newCreate),
		{
			name:    "five objects that get a 500, then a forbidden one",
			webhook: always(errs(500).unless(about("uid-5"), answering(rejected, usual))),
			play: func(c *cluster) {
				for i := range 5 {
					c.once(culprits, createBy("mallory", "/", i))
				}
				c.once(forbidden, createBy("mallory", "/", 5))
			},
			targets: keptOut, noProxy: keptOut,
		},
		{
			name: "six clients retry tokens that get a 500", webhook: poisoned, play: expiredTokens,
			targets: []target{users.neverIn().is(0)}, noProxy: noneFail(),
		},
		{
			name: "six clients retry tokens that get a 500, which denyStatuses lists", upstream: []string{"denyStatuses: [401, 500]"},
			webhook: poisoned, play: expiredTokens,
			targets: append(noneFail(), culprits.decided(granted).is(0)),
		},
	}
}

// greedyLoads have one path or one user that could take every slot.
func greedyLoads() []load {
	var loads []load
	for _, l := range []load{{
		name: "one admission path takes 20 s", webhook: always(grants(time.Millisecond).unless(about("/slow"), grants(20*time.Second))),
		play: func(c *cluster) {
			c.steadily(10, 30*time.Second, func(i int) { c.once(culprits, createBy("deployer", "/slow", i)) })
			streamOf(10, 30*time.Second, func(i int) query { return createBy("deployer", "/fast", -1-i) })(c)
		},
	}, {
		name: "one user sends 150 access reviews a second", webhook: always(grants(usual)),
		play: func(c *cluster) {
			c.steadily(150, 10*time.Second, func(i int) { c.once(culprits, accessBy("crawler", i)) })
			streamOf(10, 10*time.Second, newAccess)(c)
		},
	}} {
		l.targets, l.noProxy = noneFail(), noneFail()
		capped := l
		capped.name, capped.settings = l.name+", with a cap of 8", capOf(8)
		capped.targets, capped.noProxy = append(noneFail(), peakCalls().atMost(8)), nil
		loads = append(loads, l, capped)
	}
	return loads
}
