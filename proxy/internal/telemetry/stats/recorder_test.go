package stats

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status/health"
)

func TestAllowsBeingRefreshedRunOutOnlyWhileTheWebhookIsDown(t *testing.T) {
	for name, c := range map[string]struct {
		condition health.Condition
		runsOut   bool
	}{
		"healthy":         {health.Condition{Type: health.Answers, Status: health.True}, false},
		"one call failed": {health.Condition{Type: health.Answers, Status: health.Progressing}, false},
		"a wrong canary":  {health.Condition{Type: health.CanaryPasses, Status: health.False, Reason: "NeverPassed"}, false},
		"down":            {health.Condition{Type: health.Answers, Status: health.False}, true},
		"denying all":     {health.Condition{Type: health.CanaryPasses, Status: health.False}, true},
	} {
		r := NewRecorder()
		r.Request(&event.Request{Outcome: event.StaleAllow, Cause: event.Refreshing})
		s := Snapshot{StaleRunsOut: time.Now().Add(time.Hour), Conditions: []health.Condition{c.condition}}
		r.Read(&s)
		if s.StaleRunsOut.IsZero() == c.runsOut {
			t.Errorf("%s: stale answers run out at %s", name, s.StaleRunsOut)
		}
	}
}

func TestTheLastMinuteHoldsOnlyWhatIsNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := NewRecorder()
		for _, took := range []time.Duration{time.Minute, time.Second} {
			time.Sleep(40 * time.Second)
			r.Mark(breaker.Snapshot{})
			r.CallEnded(review.TokenReview, took, nil)
			r.Request(&event.Request{Outcome: event.CachedAllow})
		}
		time.Sleep(40 * time.Second)
		r.Mark(breaker.Snapshot{})
		s, hits := r.snapshot(), Labels{Outcome: event.CachedAllow}
		if s.Recent.Took != *durations(time.Second) || s.Seconds != 40 || s.Recent.Reviews[hits] != 1 || s.Ever[hits] != 2 {
			t.Errorf("got %+v, and ever %v", s.Recent, s.Ever)
		}
	})
}

func durations(all ...time.Duration) *Durations {
	h := new(Durations)
	for _, d := range all {
		h.Observe(d)
	}
	return h
}

func TestQuantileIsRightToWithinATenth(t *testing.T) {
	for want := 150 * time.Microsecond; want < 10*time.Minute; want += want / 7 {
		got := durations(want/50, want, want, 30*want).Quantile(0.5)
		if math.Abs(got/want.Seconds()-1) > 0.1 {
			t.Errorf("calls of %s have a median of %g s", want, got)
		}
	}
	if got := durations().Quantile(0.5); got != 0 {
		t.Errorf("no calls have a median of %g s", got)
	}
}
