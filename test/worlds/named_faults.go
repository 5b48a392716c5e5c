package worlds

import (
	"net/http"
	"time"
)

func hangingWorlds() []World {
	const s = time.Second
	some := func(name, story string, perSecond float64, f Fault, leastLost, mostLost float64) World {
		return World{
			Name: name, Story: story, Faults: []Fault{f}, Streams: []Stream{steady(Users, perSecond, 45)},
			Targets: levelWithNoProxy(), Premises: []Target{Users.Failing().between(leastLost, mostLost)},
		}
	}
	everyThird := some("hang-33", "a third of calls hang", 20, Fault{Share: 1.0 / 3, Wait: Forever}, 28, 38)
	everyThird.Targets = []Target{Users.Failing().atMost(25)}
	return []World{
		some("hang-1", "1% of calls hang", 20, Fault{Share: 0.01, Wait: Forever}, 0.3, 2),
		some("hang-5", "5% of calls hang", 20, Fault{Share: 0.05, Wait: Forever}, 3, 7),
		some("hang-5-busy", "5% of 150 calls a second hang, which is more than growTo holds", 150, Fault{Share: 0.05, Wait: Forever}, 4, 6),
		some("slow-5", "5% of calls take 8 s", 20, Fault{Share: 0.05, Wait: 8 * s}, 0, 0),
		everyThird,
		some("hang-33-always", "a third of tokens hang on every call", 20, Fault{Share: 1.0 / 3, Sticky: true, Wait: Forever}, 28, 38),
		{
			Name: "blip", Story: "every call made in one second hangs",
			Faults: []Fault{{From: 5 * s, To: 6 * s, Wait: Forever}}, Streams: []Stream{steady(Users, 20, 30)},
			Targets:  levelWithNoProxy(Users.failingAfter(6 * s).atMost(5)),
			Premises: []Target{Users.failingAfter(6 * s).is(0), Users.Failing().between(3, 4)},
		}, {
			Name: "lost-access", Story: "an access review is lost once, and its client tries again",
			Kind: Access, Faults: []Fault{{Attempt: 1, Wait: Forever}}, Streams: []Stream{atOnce(1).trying(2, s)},
			Targets: []Target{Users.NeverIn().is(0)}, Premises: []Target{Users.NeverIn().is(0), Users.Failing().is(100)},
		}, {
			// kube-apiserver waits 30 s for each, so 9,000 are held at once.
			Name: "stalls-observe", Story: "300 tokens a second hang, in observe mode",
			Settings: Settings{Observe: true}, Faults: []Fault{{Group: Culprits, Wait: Forever}},
			Streams: []Stream{steady(Culprits, 300, 30).bad(Junk), steady(Users, 5, 30)}, Targets: noneFail(), Premises: noneFail(),
		},
	}
}

// erringWorlds have errors that kube-apiserver would have got over by itself.
func erringWorlds() (all []World) {
	for _, wrong := range []struct {
		name  string
		reply Reply
	}{{"500", http.StatusInternalServerError}, {"520", 520}, {"429", http.StatusTooManyRequests}, {"reset", Reset}} {
		w := World{
			Name: "flaky-" + wrong.name, Story: "20% of calls get a " + wrong.name,
			Faults: []Fault{{Share: 0.2, Wait: quick, Reply: wrong.reply}}, Streams: []Stream{steady(Users, 20, 30)},
			Targets: []Target{Users.Failing().atMost(0.5)}, Premises: []Target{Users.Failing().atMost(0.5)},
		}
		observed := w
		observed.Name, observed.Story, observed.Settings.Observe = w.Name+"-observe", w.Story+", in observe mode", true
		all = append(all, w, observed)
	}
	return append(all, World{
		// The healthy start fills the budget for retries.
		Name: "all-500", Story: "every call gets a 500", Start: 10 * time.Second,
		Faults: []Fault{{From: 10 * time.Second, Wait: quick, Reply: http.StatusInternalServerError}}, Streams: []Stream{steady(Users, 20, 40)},
		Targets: []Target{callsEach().atMost(1.1)}, Premises: []Target{callsEach().is(5)},
	}, World{
		Name: "stray-401", Story: "one stray 401 for a good token, which is then tried ten times a second",
		Settings: shortAllowTTL(), Start: pastCaches, Faults: []Fault{{Attempt: 2, Wait: quick, Reply: http.StatusUnauthorized}},
		Streams: []Stream{twice(Users).trying(200, 100*time.Millisecond)},
		Targets: []Target{Users.NeverIn().is(0), Users.doneAfter().atMost(1.5)}, Premises: []Target{Users.decided(Undecided).is(50)},
	})
}

// poisonedWorlds have reviews that always get a 500, among others that are fine.
func poisonedWorlds() []World {
	poison := []Fault{{Group: Culprits, Wait: quick, Reply: http.StatusInternalServerError}}
	beside := func(name, story string, kind Kind, bad Stream) World {
		return World{
			Name: name, Story: story, Kind: kind, Faults: poison, Streams: []Stream{bad.bad(Login), steady(Users, 2, 20).after(3 * usual)},
			Targets: noneFail(Culprits.decided(Granted).is(0)), Premises: noneFail(Culprits.Failing().is(100)),
		}
	}
	flood := steady(Culprits, 20, 20)
	expired := beside("expired-500", "six clients keep trying tokens that get a 500", Token, steady(Culprits, 24, 20).repeating(6))
	listed := expired
	listed.Name, listed.Story, listed.Settings.Upstream = "expired-500-deny", expired.Story+", which denyStatuses lists", []string{"denyStatuses: [401, 500]"}

	const forbidden Group = "forbidden objects"
	keptOut := []Target{forbidden.decided(Rejected).is(100)}
	return []World{
		beside("poison-token", "one token always gets a 500", Token, flood.repeating(1)),
		beside("poison-access", "one user's access reviews always get a 500", Access, flood.by("poison")),
		beside("poison-objects", "one user's objects always get a 500", Admission, flood.by("poison")),
		expired, listed,
		{
			Name: "poison-ignore", Story: "five objects that get a 500, then a forbidden one under failurePolicy: Ignore",
			Kind: Admission, FailOpen: true, Faults: poison, Targets: keptOut, Premises: keptOut,
			Streams: []Stream{steady(Culprits, 10, 0.5).by("mallory"), Stream{Group: forbidden, Count: 1, Bad: true}.by("mallory").after(6 * usual)},
		},
	}
}
