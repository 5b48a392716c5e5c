package stats

import (
	"testing"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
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
		r.Read(&s, breaker.Snapshot{})
		if s.StaleRunsOut.IsZero() == c.runsOut {
			t.Errorf("%s: stale answers run out at %s", name, s.StaleRunsOut)
		}
	}
}
