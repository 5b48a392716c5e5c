package breaker

import (
	"errors"
	"testing"
	"time"
)

func TestWhatOpensACircuit(t *testing.T) {
	each := func(request func(r *rig, i int) Request, then func(*asked)) func(*rig) {
		return func(r *rig) {
			for i := range 5 {
				then(r.ask(request(r, i)))
			}
		}
	}
	login := func(flow Flow) func(*rig, int) Request { return func(r *rig, _ int) Request { return r.login(flow) } }
	oneToken := func(*rig, int) Request { return Request{Source: 7} }
	hang, fail := func(*asked) {}, func(a *asked) { a.end(Failed) }
	for name, tc := range map[string]struct {
		countErrors bool
		play        func(*rig)
		want        bool
	}{
		"silence":                     {false, each(login(New), hang), true},
		"one token that hangs":        {false, each(oneToken, hang), false},
		"junk that hangs":             {false, each(login(Doubtful), hang), false},
		"fast errors":                 {false, each(login(New), fail), false},
		"fast errors, if they count":  {true, each(login(New), fail), true},
		"one token's errors, even so": {true, each(oneToken, fail), false},
		"hangs beside an answer": {false, func(r *rig) {
			each(login(New), hang)(r)
			r.pass(ms)
			r.logins(Known, 1)[0].end(Answered)
		}, false},
	} {
		s := learning()
		s.CountErrors = tc.countErrors
		onFakeTime(t, s, func(r *rig) {
			tc.play(r)
			r.pass(3100 * ms)
			if open := r.State(&Request{}) != Closed; open != tc.want {
				r.Errorf("%s: open is %t", name, open)
			}
		})
	}
}

func TestPolicysCircuitNeedsSeveralUsersAndTheirWholeTime(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		for range 5 {
			a := r.ask(create(1, "/a"))
			r.pass(61 * time.Second)
			a.end(Failed)
		}
		r.expectState("one user, a minute apart", create(2, "/a"), Closed)
		for user := range Source(4) {
			r.ask(create(2+user, "/a"))
		}
		r.pass(9900 * ms)
		r.expectState("before kube-apiserver has timed out", create(2, "/a"), Closed)
		r.pass(200 * ms)
		r.expectState("after it", create(2, "/a"), Open)
		r.expectState("another path", create(2, "/b"), Closed)
	})
}

func TestLoneUserOfADeadPolicyIsSentAndNotHeld(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		for range 8 {
			r.ask(create(1, "/"))
		}
		r.pass(10100 * ms)
		r.expectStarted("past the limit", []*asked{r.ask(create(1, "/")), r.ask(create(1, "/")), r.ask(create(1, "/"))}, 3)
	})
}

func TestOpenCircuitProbesAtASteadyPaceAndRecoversAtOnce(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		r.logins(Known, 8)
		r.pass(3050 * ms)
		if known := r.logins(Known, 1)[0]; !errors.Is(known.err, ErrOpen) {
			r.Errorf("a review with a stale allow got %v", known.err)
		}
		waiting := r.logins(New, 10)
		for probes := range 3 {
			r.expectStarted("probes", waiting, probes)
			r.pass(1300 * ms)
		}
		waiting[7].end(Answered)
		r.expectStarted("after a probe's answer", waiting, 10)
		if len(r.changes) != 2 || r.changes[0].State != Open || r.changes[1].State != Closed {
			r.Errorf("the log heard of %v", r.changes)
		}
	})
}

func TestFloodCannotTakeEveryProbe(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		r.logins(Known, 8)
		r.pass(3050 * ms)
		r.logins(New, 50)
		refresh := r.login(Known)
		refresh.Background = true
		known := []*asked{r.ask(refresh), r.ask(refresh)}
		r.pass(1300 * ms)
		if known[0].Slot == nil || !errors.Is(known[1].err, ErrOpen) {
			r.Errorf("known users' calls: %v and %v", known[0], known[1])
		}
	})
}

func TestLateDenialLeavesTheCircuitOpen(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		out := r.logins(Known, 8)
		r.pass(12 * time.Second)
		out[0].end(Denied)
		r.expectState("after a late denial", Request{}, HalfOpen)
		out[1].end(Answered)
		r.expectState("after a late allow", Request{}, Closed)
	})
}

func TestHowLongALoginWaitsInSilence(t *testing.T) {
	for name, tc := range map[string]struct {
		usual time.Duration
		flow  Flow
		other Result
		want  time.Duration
	}{
		"an error does not end silence": {10 * ms, New, Failed, Silence},
		"nor does a denial":             {10 * ms, New, Denied, Silence},
		"an allow does":                 {10 * ms, New, Answered, 2*time.Second + Silence},
		"but not for junk":              {10 * ms, Doubtful, Answered, Silence},
		"a webhook that takes 1 s":      {time.Second - ms, New, Failed, Silence},
		"one that takes 4 s":            {4 * time.Second, New, Failed, 10 * time.Second},
		"junk, on that one":             {4 * time.Second, Doubtful, Failed, Silence},
	} {
		onFakeTime(t, learning(), func(r *rig) {
			r.warm(tc.usual)
			req, since := r.login(tc.flow), time.Now()
			r.pass(2 * time.Second)
			r.logins(Known, 1)[0].end(tc.other)
			if got := r.GivesUpAt(&req, since).Sub(since); got != tc.want {
				r.Errorf("%s: %s, want %s", name, got, tc.want)
			}
		})
	}
}

func TestOneSlowAllowDoesNotLengthenTheSilence(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		r.warm(20 * ms)
		a := r.ask(r.login(New))
		r.pass(12 * time.Second)
		a.end(Answered)
		if got := r.Patience(tokens); got != Silence {
			r.Errorf("patience is %s", got)
		}
	})
}

func TestMixOfQuickAllowsDoesNotLengthenTheSilence(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		for i := range 40 {
			a := r.ask(r.login(New))
			r.pass([]time.Duration{10 * ms, 600 * ms}[i%2]) // the webhook's own cache, and its backend
			a.end(Answered)
		}
		if got := r.Patience(tokens); got != Silence {
			r.Errorf("patience is %s", got)
		}
	})
}

func TestTwoUsersWhoseObjectsHangOpenNoCircuit(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		for range 300 {
			r.ask(create(1, "/"))
			r.ask(create(2, "/"))
			r.pass(50 * ms)
		}
		r.pass(15 * time.Second)
		r.expectState("with their calls late", create(3, "/"), Closed)
		other := []*asked{r.ask(create(3, "/"))}
		r.pass(1300 * ms)
		r.expectStarted("another user's review", other, 1)
	})
}
