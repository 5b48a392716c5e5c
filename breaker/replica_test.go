package breaker

import (
	"testing"
	"time"
)

const well, sick = "10.0.0.1:1", "10.0.0.2:1"

// play sends a login every 100 ms. The sick replica's end as it says, or hang on Neutral.
func (r *rig) play(n int, atSick Result) (sickCalls int) {
	for range n {
		a := r.ask(r.login(New))
		switch {
		case a.Address == well:
			a.end(Answered)
		case atSick != Neutral:
			a.end(atSick)
		}
		sickCalls += one(a.Address == sick)
		r.pass(100 * ms)
	}
	return sickCalls
}

func TestSickReplicaIsLeftOutAndComesBack(t *testing.T) {
	for result, reason := range map[Result]Reason{Neutral: ReasonStalls, Failed: ReasonErrors, Unreachable: ReasonUnreachable} {
		onFakeTime(t, learning(), func(r *rig) {
			r.SetReplicas([]string{well, sick})
			if got := r.play(20, Answered); got != 10 {
				r.Errorf("a healthy replica of two had %d of 20 calls", got)
			}
			calls := r.play(100, result)
			if got := r.Snapshot().Replicas[1]; got.State != LeftOut || got.Reason != reason || calls > 13 {
				r.Errorf("after %d of 100 calls it is %s for %s, want left out for %s", calls, got.State, got.Reason, reason)
			}
			r.play(40, Answered)
			if got := r.Snapshot().Replicas[1]; got.State != InService {
				r.Errorf("4 s after it recovered from %s it is %s", reason, got.State)
			}
		})
	}
}

func TestNoReplicaIsLeftOutWhenAllFail(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		r.SetReplicas([]string{well, sick})
		for range 40 {
			r.ask(r.login(New)).end(Failed)
		}
		for _, replica := range r.Snapshot().Replicas {
			if replica.State != InService {
				r.Errorf("%s is %s", replica.Address, replica.State)
			}
		}
	})
}

func TestRepeatsStopWhenNothingIsAnswered(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		granted := func() (n int) {
			for range 100 {
				n += one(r.TakeRetry())
			}
			return n
		}
		first := granted()
		r.ask(r.login(New)).end(Answered)
		if second := granted(); first != firstCredit || second != creditPerAnswer {
			r.Errorf("%d retries at the start, and %d after one answer", first, second)
		}
	})
}

func TestWhenACallIsHedged(t *testing.T) {
	for name, tc := range map[string]struct {
		flow           Flow
		after          time.Duration
		overtaken      bool
		beside, queued int
		want           bool
	}{
		"slow and overtaken":          {New, time.Second, true, 0, 0, true},
		"slow and alone":              {New, time.Second, false, 0, 0, true},
		"overtaken, but not slow":     {New, 100 * ms, true, 0, 0, false},
		"slow, like those beside it":  {New, time.Second, false, 3, 0, false},
		"junk":                        {Doubtful, time.Second, true, 0, 0, false},
		"while others wait for slots": {New, time.Second, true, 8, 1, false},
	} {
		onFakeTime(t, learning(), func(r *rig) {
			r.warm(20 * ms)
			a := r.ask(r.login(tc.flow))
			if tc.overtaken {
				r.ask(r.login(Known)).end(Answered)
			}
			r.logins(Known, tc.beside+tc.queued)
			r.pass(tc.after)
			if got := a.TakeHedge(false); got != tc.want {
				r.Errorf("%s: %t", name, got)
			}
		})
	}
}

func TestHedgesThatHangTooStopOthers(t *testing.T) {
	onFakeTime(t, learning(), func(r *rig) {
		r.warm(20 * ms)
		hanging, hedge := r.logins(New, 2), r.login(New)
		hedge.Repeat = true
		r.ask(hedge)
		r.ask(r.login(Known)).end(Answered)
		r.pass(time.Second)
		if hanging[1].TakeHedge(false) || !hanging[1].Ticket.Spent() {
			r.Error("two tokens that hang may take a fourth worker")
		}
	})
}
