package breaker

import (
	"errors"
	"slices"
	"testing"
	"time"
)

// drain answers each call as it starts, and returns the order of their requests.
func drain(first *asked, waiting []*asked) (order []int) {
	for a := first; a != nil; {
		a.end(Answered)
		a = nil
		for i, w := range waiting {
			if w.Slot != nil && !slices.Contains(order, i) {
				a, order = w, append(order, i)
			}
		}
	}
	return order
}

func TestHigherFlowsGoFirstButNoneStarves(t *testing.T) {
	onFakeTime(t, capOf(1), func(r *rig) {
		first := r.logins(Known, 1)[0]
		waiting := slices.Concat(r.logins(New, 1), r.logins(Known, 6))
		if got, want := drain(first, waiting), []int{1, 2, 3, 4, 0, 5, 6}; !slices.Equal(got, want) {
			r.Errorf("served %v, want %v", got, want)
		}
	})
}

func TestLowerFlowsLeaveSlotsForKnownUsers(t *testing.T) {
	onFakeTime(t, capOf(13), func(r *rig) {
		r.expectStarted("doubtful", r.logins(Doubtful, 20), 10)
		r.expectStarted("new", r.logins(New, 20), 1)
		r.expectStarted("returning", r.logins(Returning, 20), 1)
		r.expectStarted("known", r.logins(Known, 20), 1)
	})
}

func TestSourcesTakeTurns(t *testing.T) {
	onFakeTime(t, capOf(1), func(r *rig) {
		first := r.ask(create(1, "/"))
		waiting := []*asked{r.ask(create(1, "/")), r.ask(create(1, "/")), r.ask(create(1, "/")), r.ask(create(2, "/"))}
		if got, want := drain(first, waiting), []int{0, 3, 1, 2}; !slices.Equal(got, want) {
			r.Errorf("served %v, want %v", got, want)
		}
	})
}

func TestNobodyTakesEverySlotFromOthers(t *testing.T) {
	for name, tc := range map[string]struct {
		company bool
		greedy  func(i int) Request
		want    int
	}{
		"a user, alone":  {false, func(int) Request { return create(1, "/a") }, 8},
		"a user":         {true, func(int) Request { return create(1, "/a") }, 6},
		"a path":         {true, func(i int) Request { return create(Source(i), "/a") }, 6},
		"the background": {false, func(i int) Request { return Request{Source: Source(i), Background: true} }, 6},
	} {
		onFakeTime(t, capOf(8), func(r *rig) {
			if tc.company {
				r.ask(create(99, "/b")).end(Answered)
			}
			var all []*asked
			for i := range 20 {
				all = append(all, r.ask(tc.greedy(i+1)))
			}
			r.expectStarted(name, all, tc.want)
		})
	}
}

func TestQueueBoundsHoldExactly(t *testing.T) {
	s := capOf(1)
	s.MaxQueue, s.MaxWait = 2, 700*ms
	onFakeTime(t, s, func(r *rig) {
		all := r.logins(Known, 4)
		r.pass(699 * ms)
		if all[2].err != nil || !errors.Is(all[3].err, ErrQueueFull) {
			r.Errorf("the second to wait got %v, and the third %v", all[2].err, all[3].err)
		}
		r.pass(ms)
		if !errors.Is(all[2].err, ErrQueueTimeout) {
			r.Errorf("at the end of its wait it got %v", all[2].err)
		}
	})
}

func TestOnlyAQueueThatIsTooLongIsServedOutOfOrder(t *testing.T) {
	for queued, newcomerFirst := range map[int]bool{10: false, 100: true} {
		onFakeTime(t, capOf(1), func(r *rig) {
			r.warm(time.Second)
			out := r.logins(Known, 1)[0]
			old := r.logins(Known, queued)
			r.pass(8 * time.Second)
			newcomer := r.logins(Known, 1)
			out.end(Answered)
			r.expectStarted("the newcomer", newcomer, one(newcomerFirst))
			if shed := errors.Is(old[queued-1].err, ErrQueueTimeout); shed != newcomerFirst || old[0].err != nil {
				r.Errorf("of %d, the first got %v and the last %v", queued, old[0].err, old[queued-1].err)
			}
		})
	}
}

func TestQueueThatAQuotaMakesTooLongIsShed(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		r.warm(10 * ms)
		for range 13 {
			r.pass(time.Second)
			r.ask(r.login(Known)).end(Throttled)
		}
		var old []*asked
		for range 100 {
			old = append(old, r.ask(Request{Source: 7})) // one source, so that no circuit opens
		}
		r.pass(9500 * ms)
		if !errors.Is(old[80].err, ErrQueueTimeout) {
			r.Errorf("with a call a second, the 81st in the queue got %v", old[80].err)
		}
	})
}

func TestWaiterMovesToTheFlowThatItNowBelongsIn(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		r.logins(Doubtful, 5)
		flow, req := Doubtful, r.login(Doubtful)
		req.Ranker = func() Flow { return flow }
		waiting := []*asked{r.ask(req)}
		r.expectStarted("as junk", waiting, 0)
		r.change(func(*state, time.Time) { flow = New })
		r.pass(0)
		r.expectStarted("once its family has passed", waiting, 1)
	})
}

func TestColdStartUnderACapKeepsASlotForATokenThatComesBack(t *testing.T) {
	onFakeTime(t, capOf(13), func(r *rig) {
		r.expectStarted("new", r.logins(New, 20), 11)
		r.expectStarted("returning", r.logins(Returning, 20), 1)
	})
}
