package worlds

import "time"

// hardWorlds are easy with no proxy, and hard for a gate that expects a fast webhook.
func hardWorlds() []World {
	const ms, s = time.Millisecond, time.Second
	all := []World{{
		Name: "small-burst", Story: "4 workers at 300 ms, and 80 logins in 2 s",
		Replicas: replicasOf(1, 4), Median: 300 * ms, Streams: []Stream{steady(Users, 40, 2)},
	}, {
		Name: "busy-replicas", Story: "three replicas of 4 workers, 1.3 s a review, 60% busy",
		Replicas: replicasOf(3, 4), Layout: Listed, Median: 1300 * ms, Sigma: 0.2, Streams: []Stream{steady(Users, 5.4, 60).random()},
	}, {
		Name: "busy-https", Story: "12 workers behind one HTTPS URL, 1.3 s a review, 60% busy",
		Replicas: replicasOf(1, 12), HTTP2: true, Median: 1300 * ms, Sigma: 0.2, Streams: []Stream{steady(Users, 5.4, 60).random()},
	}, {
		Name: "mostly-expired", Story: "80% of 50 tokens a second have expired, 500 ms each",
		Median: 500 * ms, Sigma: 0.2, Streams: []Stream{steady(Users, 10, 40).random(), steady(Culprits, 40, 40).random().bad(Login)},
	}, {
		Name: "slow-and-bad", Story: "1.2 s a review, and 3 bad tokens a second",
		Median: 1200 * ms, Sigma: 0.2, Streams: []Stream{steady(Users, 3, 60).random(), steady(Culprits, 3, 60).random().bad(Login)},
	}, {
		// Until its first answer, nothing tells such a webhook from a hung one. Those who come that early are set apart.
		Name: "all-4s", Story: "every token takes 4 s",
		Median: 4 * s, Streams: []Stream{steady(Culprits, 2, 2), steady(Users, 2, 60).after(2 * s)},
	}, {
		Name: "nodes-join", Story: "300 nodes join at once, 1 s a review",
		Median: s, Streams: []Stream{atOnce(300)},
	}, {
		Name: "slow-admission", Story: "40 admission reviews at once, 3 s each, under a time-out of 10 s",
		Kind: Admission, Median: 3 * s, Streams: []Stream{atOnce(40)},
	}, {
		Name: "latency-rises", Story: "latency rises from 1 s to 1.8 s and stays there",
		Median: s, Sigma: 0.1, Start: 20 * s, Faults: []Fault{{From: 20 * s, Slowness: 1.8}}, Streams: []Stream{steady(Users, 20, 60).random()},
	}, {
		Name: "many-paths", Story: "admission over 5,000 paths, 100 reviews a second",
		Kind: Admission, Median: 300 * ms, Sigma: 0.2, Streams: []Stream{steady(Users, 100, 60).over(5000)},
	}, {
		Name: "charmed-cold", Story: "13 workers at 2 s, and 40 nodes in the first 10 s after a cold start",
		Replicas: replicasOf(1, 13), Median: 2 * s, Sigma: 0.3, Streams: []Stream{steady(Users, 4, 10).random()},
	}}
	for i := range all {
		all[i].Targets, all[i].Premises = levelWithNoProxy(), noneFail()
	}
	return append(all, World{
		Name: "quota-burst", Story: "a quota of 20 a second that answers 429, and 130 logins in a second",
		Median: usual, Quota: Quota{PerSecond: 20, Burst: 20}, Streams: []Stream{steady(Users, 5, 20), steady(Users, 130, 1).after(5 * s)},
		Targets: levelWithNoProxy(), Premises: []Target{Users.Failing().between(1, 15)},
	}, World{
		Name: "one-worker", Story: "one worker at 500 ms, and twice the logins that it can serve",
		Replicas: replicasOf(1, 1), Median: 500 * ms, Leaves: 10 * s, Streams: []Stream{steady(Users, 4, 40)},
		Targets: levelWithNoProxy(), Premises: []Target{Users.Failing().between(70, 80)},
	})
}
