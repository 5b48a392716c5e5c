package breaker

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestLimitFollowsTheWebhooksWorkers(t *testing.T) {
	for name, tc := range map[string]struct {
		logins, workers int
		took            time.Duration
		least, most     int
	}{
		"any number": {2000, 2000, 100 * ms, 256, 256},
		"thirteen":   {2000, 13, 100 * ms, 20, 3 * 13},
		"one, slow":  {60, 1, 2 * time.Second, 2, 10},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, learning(), func(r *rig) {
				r.warm(tc.took)
				r.serve(tc.logins, tc.workers, tc.took)
				if snap := r.Snapshot(); snap.Peak < tc.least || snap.Peak > tc.most || snap.WorkingLimit != 8 {
					r.Errorf("at most %d calls at once, want %d to %d; the limit has lapsed to %d", snap.Peak, tc.least, tc.most, snap.WorkingLimit)
				}
			})
		})
	}
}

func TestLimitGoesBelowItsStartForOneSlowWorker(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		r.warm(2 * time.Second)
		limit := 0
		time.AfterFunc(time.Minute, func() { limit = r.Snapshot().WorkingLimit })
		r.serve(60, 1, 2*time.Second)
		if limit > 4 || !slices.ContainsFunc(r.changes, func(c Change) bool { return c.To > 0 && c.To < c.From }) {
			r.Errorf("the limit was %d in the overload, and the log heard of %v", limit, r.changes)
		}
	})
}

func TestOvertakenCallsStopCounting(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		first, waiting := r.logins(Known, 8), r.logins(Known, 20)
		r.expectStarted("behind a full limit", waiting, 0)
		first[7].end(Answered)
		r.expectStarted("once the last has overtaken seven", waiting, 9)
	})
}

func TestOneMoreCallGoesWhenNothingMoves(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		r.logins(Known, 8)
		waiting := r.logins(Known, 3)
		r.pass(1300 * ms)
		r.expectStarted("the older", waiting[:2], 0)
		r.expectStarted("the newest", waiting[2:], 1)
	})
}

func TestJunkStaysWithinItsShare(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		junk := r.logins(Doubtful, 50)
		r.serve(500, 500, 10*ms)
		r.expectStarted("junk, overtaken and beside a high limit", junk, 5)
	})
}

func TestLookAlikeJunkThatTakesEveryWorkerGetsNoMore(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		r.warm(10 * ms)
		r.logins(New, 7)
		r.pass(time.Second)
		r.logins(Known, 1)[0].end(Answered)
		r.expectStarted("while the webhook shows that it has workers", r.logins(New, 7), 7)
		delayed := r.logins(Known, 1)[0]
		r.pass(time.Second)
		delayed.end(Answered)
		r.expectStarted("once a known user has had to wait for one", r.logins(New, 7), 0)
		r.expectStarted("known users", r.logins(Known, 7), 7)
	})
}

func TestOnlyCallsThatNobodyWantsAreEndedToMakeRoom(t *testing.T) {
	for mayHangUp, want := range map[bool][]int{true: {1}, false: nil} {
		s := learning()
		s.Most, s.MayHangUp = 9, mayHangUp
		onFakeTime(t, s, func(r *rig) {
			var ended []int
			hanging := r.logins(Known, 7)
			for i, a := range hanging {
				a.Watch(nil, func() { ended = append(ended, i) })
			}
			hanging[0].Ticket.Callers.Add(1)
			r.logins(Known, 1)[0].end(Answered)
			r.pass(4 * time.Second)
			r.logins(Known, 1)[0].end(Answered)
			if !slices.Equal(ended, want) {
				r.Errorf("ended %v, want %v", ended, want)
			}
		})
	}
}

func TestCapIsNeverPassed(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		settings := capOf(1 + random.IntN(12))
		settings.Reserve = seed%2 == 0
		onFakeTime(t, settings, func(r *rig) {
			r.SetReplicas([]string{"10.0.0.1:1", "10.0.0.2:1"}[:1+seed%2])
			for range 400 {
				req := []Request{r.login(Flow(random.IntN(int(FlowCount)))), create(Source(random.IntN(3)), "/a")}[random.IntN(2)]
				req.Aside = random.IntN(10) == 0
				req.Reserved = req.Aside
				r.ask(req)
				if a := r.asked[random.IntN(len(r.asked))]; a.Slot != nil {
					a.end(Result(random.IntN(int(Unreachable) + 1)))
				}
				r.pass(time.Duration(random.IntN(300)) * ms)
				for _, replica := range r.Snapshot().Replicas {
					if replica.InUse > settings.Most {
						r.Fatalf("seed %d: %d calls under a cap of %d", seed, replica.InUse, settings.Most)
					}
				}
			}
		})
	}
}

func TestCutInTheCapHoldsNewCallsBack(t *testing.T) {
	onFakeTime(t, capOf(4), func(r *rig) {
		out := r.logins(Known, 4)
		r.Configure(capOf(2))
		waiting := r.logins(Known, 4)
		for i, want := range []int{0, 0, 1, 2} {
			out[i].end(Answered)
			r.expectStarted("as the old calls end", waiting, want)
		}
	})
}

func TestCallbackHasItsOwnSlot(t *testing.T) {
	s := capOf(4)
	s.Reserve = true
	onFakeTime(t, s, func(r *rig) {
		r.expectStarted("known users", r.logins(Known, 5), 3)
		r.expectStarted("the callback", []*asked{r.ask(Request{Lane: Lane{policies, Known}, Aside: true, Reserved: true})}, 1)
	})
}

func TestCanaryTeachesNothing(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		r.logins(Known, 8)
		canary := r.ask(Request{Lane: Lane{tokens, Known}, Aside: true})
		waiting, since, req := r.logins(Known, 1), time.Now(), r.login(New)
		r.pass(time.Second)
		canary.end(Answered)
		r.expectStarted("after the canary's allow", waiting, 0)
		if got := r.GivesUpAt(&req, since).Sub(since); got != Silence {
			r.Errorf("a login would wait %s", got)
		}
	})
}

func TestMaxPerSecondPacesCallsAndFailsThoseItCannotServe(t *testing.T) {
	s := capOf(100)
	s.MaxPerSecond = 2
	onFakeTime(t, s, func(r *rig) {
		all := r.logins(Known, 70)
		r.pass(2100 * ms)
		r.expectStarted("after two seconds", all, 5)
		if !errors.Is(all[69].err, ErrRateLimited) || all[50].err != nil {
			r.Errorf("the 51st got %v, and the 70th %v", all[50].err, all[69].err)
		}
	})
}

func TestQuotaSpacesCallsOut(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		for range 10 {
			a := r.ask(r.login(Known))
			r.pass(400 * ms)
			a.end(Throttled)
		}
		all := r.logins(Known, 2)
		r.expectStarted("at once", all, 1)
		r.pass(400 * ms)
		r.expectStarted("after the gap", all, 2)
	})
}
