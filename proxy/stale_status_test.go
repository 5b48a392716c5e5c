package proxy

import (
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

func TestStatusSaysWhenACallerHasLostItsStaleAnswers(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start("cache: {allowTTL: 0s, staleFor: 1m}")
		r.expect("ann", event.Allowed)
		r.hook.set(broken())
		r.expect("ann", event.StaleAllow)
		end := r.status().Cache.StaleRunsOut
		if left := time.Until(end); left <= 0 || left > time.Minute {
			r.Fatalf("stale answers run out in %s, want within a minute", left)
		}
		pass(2 * time.Minute)
		if got := r.status().Cache.StaleRunsOut; !got.IsZero() {
			r.Errorf("they ran out at %s, though nobody has been turned away", got)
		}
		r.expect("ann", event.UpstreamError)
		if got := r.status().Cache.StaleRunsOut; !got.Equal(end) {
			r.Errorf("they ran out at %s, want %s", got, end)
		}
	})
}
