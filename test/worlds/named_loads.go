package worlds

import (
	"cmp"
	"slices"
	"time"
)

// ordinaryWorlds are the bursts and small faults of an ordinary day. Their users
// leave after 10 s, as a kubelet does, unless a world says otherwise.
func ordinaryWorlds() []World {
	all := slices.Concat(busyWorlds(), greedyWorlds(), hangingWorlds(), erringWorlds(), poisonedWorlds(), replicaWorlds(), balancerWorlds())
	for i, w := range all {
		all[i].Median, all[i].TokenTTL = cmp.Or(w.Median, usual), 2*time.Second
		all[i].Leaves = cmp.Or(w.Leaves, w.Timeout, 10*time.Second)
	}
	return all
}

// busyWorlds have a healthy webhook.
func busyWorlds() []World {
	all := []World{{
		Name: "burst-logins", Story: "1,000 logins at once, 100 ms each",
		Streams: []Stream{atOnce(1000)},
	}, {
		Name: "burst-access", Story: "1,000 access reviews at once, 100 ms each",
		Kind: Access, Streams: []Stream{atOnce(1000)},
	}, {
		Name: "burst-creates", Story: "1,000 creates at once by one user, 100 ms each",
		Kind: Admission, Streams: []Stream{atOnce(1000).by("job-controller")},
	}, {
		Name: "nodes", Story: "5,000 nodes start within 20 s, 100 ms each",
		Streams: []Stream{steady(Users, 250, 20).trying(10, time.Second)}, Targets: []Target{Users.doneAfter().atMost(22)},
	}, World{
		Name: "burst", Story: "600 logins at once, 15 ms each",
		Median: 15 * time.Millisecond, Streams: []Stream{atOnce(600)},
	}.capped(10), World{
		Name: "steady", Story: "27 logins a second, 100 ms each",
		Streams: []Stream{steady(Users, 27, 20)},
	}.capped(4), {
		Name: "short-authorizer", Story: "an allow takes 2.5 s, under an authorizer time-out of 3 s",
		Kind: Access, Median: 2500 * time.Millisecond, Timeout: 3 * time.Second, Streams: []Stream{steady(Users, 1, 5)},
	}}
	for i, w := range all {
		all[i].Targets, all[i].Premises = noneFail(w.Targets...), noneFail()
	}
	return all
}

// greedyWorlds have one path or one user that could take every slot.
func greedyWorlds() (all []World) {
	for _, w := range []World{{
		// One user is on both paths, so that only the path tells them apart.
		Name: "slow-path", Story: "one admission path takes 20 s, and another is instant",
		Kind: Admission, Median: time.Millisecond, Faults: []Fault{{Group: Culprits, Wait: 20 * time.Second}},
		Streams: []Stream{steady(Culprits, 10, 30).by("deployer").over(1), steady(Users, 10, 30).by("deployer").over(1)},
	}, {
		Name: "hog", Story: "one user sends 150 access reviews a second, 100 ms each",
		Kind: Access, Streams: []Stream{steady(Culprits, 150, 10).by("crawler"), steady(Users, 10, 10)},
	}} {
		w.Targets, w.Premises = noneFail(), noneFail()
		all = append(all, w, w.capped(8))
	}
	return all
}
