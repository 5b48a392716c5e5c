package worlds

import (
	"net/http"
	"time"
)

// sickReplica is the one of three that falls ill.
const sickReplica = 2

func replicaWorlds() []World {
	const s = time.Second
	evenly := leastShare().atLeast(25)
	fallsIll := func(name, story string, f Fault) World {
		f.Replica, f.From, f.To = sickReplica, 2*s+quick, 22*s
		return World{
			Name: "replica-" + name, Story: "one of three replicas " + story + ", and then recovers", End: f.To,
			Faults: []Fault{f}, Streams: []Stream{steady(Users, 20, 35)},
			Targets: []Target{Users.Failing().atMost(1), usedAgain(sickReplica).atMost(10)},
		}
	}
	restarts := func(kind Kind) World {
		w := World{
			Name: "replicas-restart-" + kind.String(), Story: "three replicas are killed and restarted one at a time",
			Kind: kind, Streams: []Stream{steady(Users, 20, 25)}, Targets: noneFail(),
		}
		for i := range 3 {
			from := 3*s + quick + time.Duration(i)*7*s
			w.Faults = append(w.Faults, Fault{Replica: i + 1, From: from, To: from + 4*s, Reply: Down})
		}
		return w
	}
	all := []World{
		World{
			Name: "replicas-healthy", Story: "three healthy replicas, a burst, and then 50 logins a second",
			Streams: []Stream{atOnce(100), steady(Users, 50, 10)}, Targets: noneFail(evenly),
		}.capped(4),
		{
			Name: "replicas-quiet", Story: "three healthy replicas, and five creates a second",
			Kind: Admission, Median: quick, Streams: []Stream{steady(Users, 5, 20)}, Targets: noneFail(evenly),
		},
		fallsIll("hangs", "hangs", Fault{Wait: Forever}),
		fallsIll("500", "answers 500", Fault{Wait: quick, Reply: http.StatusInternalServerError}),
		fallsIll("refuses", "refuses connections", Fault{Reply: Down}),
		{
			Name: "replica-denies", Story: "one of three replicas denies everyone after 12 s",
			Settings: shortAllowTTL(), Start: 2 * s, Faults: []Fault{{Replica: sickReplica, From: 2 * s, Wait: IncidentStall, Reply: Deny}},
			Streams: []Stream{steady(Regulars, 50, 40).repeating(50), steady(Users, 10, 40)},
			Targets: []Target{Users.Failing().atMost(1), Regulars.Failing().is(0)},
		}, {
			Name: "replica-revocation", Story: "a token is revoked while one of three replicas hangs",
			Settings: shortAllowTTL(), Start: s, Faults: []Fault{{Replica: sickReplica, From: s, Wait: Forever}, {Group: Culprits, From: s, Wait: usual, Reply: Deny}},
			Streams: []Stream{twice(Culprits), steady(Users, 5, 20)}, Targets: []Target{Culprits.decided(Rejected).is(100)},
		},
		restarts(Token), restarts(Access),
	}
	for i := range all {
		all[i].Replicas, all[i].Layout = replicasOf(3, 0), Listed
	}
	return all
}

func balancerWorlds() []World {
	// Each hangs in turn, so that it is no matter of luck where a connection has landed.
	http1 := World{
		Name: "balancer-http1", Story: "three replicas behind one address hang in turn",
		Replicas: replicasOf(3, 0), Streams: []Stream{steady(Users, 20, 32)},
		Targets: levelWithNoProxy(), Premises: []Target{Users.Failing().between(0.1, 100.0/3)},
	}
	for i := range 3 {
		from := time.Duration(2+10*i) * time.Second
		http1.Faults = append(http1.Faults, Fault{Replica: i + 1, From: from, To: from + 10*time.Second, Wait: Forever})
	}
	http2 := http1
	http2.Name, http2.Story, http2.HTTP2 = "balancer-http2", http1.Story+", over HTTP/2", true
	http2.Premises = []Target{Users.Failing().between(30, 100.0/3)}
	return []World{http1, http2, World{
		Name: "sidecars", Story: "two sidecars behind one address, and 40 logins at once, 250 ms each",
		Replicas: replicasOf(2, 0), Layout: Sidecars, Median: 250 * time.Millisecond, Streams: []Stream{atOnce(40)},
		Targets: noneFail(leastShare().atLeast(25)),
	}.capped(4)}
}
