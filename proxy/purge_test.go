package proxy

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

func (r *rig) mustPurge(q Subject) (allows int) {
	r.Helper()
	allows, _, err := r.proxy.Purge(q)
	if err != nil {
		r.Fatal(err)
	}
	return allows
}

func TestPurgeDropsWhatItNames(t *testing.T) {
	for q, want := range map[Subject]int{{User: "ANN"}: 3, {Token: "ann"}: 2, {All: true}: 4, {User: "aNn"}: 3, {Token: `"Bearer ann"`}: 2, {User: "an"}: 0} {
		onFakeTime(t, func(r *rig) {
			r.start()
			r.expect("ann", event.Allowed)
			r.check(r.serve(post(r.Context(), "/other", tokenReview("ann"))), event.Allowed)
			r.expect("bob", event.Allowed)
			r.hook.set(replies(quick, 200, `{"status":{"allowed":true}}`))
			r.check(r.ask(accessReview("ANN")), event.Allowed)
			if got := r.mustPurge(q); got != want || r.status().Cache.Allows != 4-want {
				r.Errorf("a purge by %s dropped %d allows and left %d, want %d dropped", q, got, r.status().Cache.Allows, want)
			}
		})
	}
}

func TestReplyInFlightCannotUndoAPurge(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.hook.set(allows(time.Second))
		before := r.beginAsking(tokenReview("ann"))
		r.mustPurge(Subject{User: "ANN"})
		r.hook.set(replies(2*time.Second, 503, ""))
		after := r.beginAsking(tokenReview("ann"))
		r.check(<-before, event.UpstreamError) // it asked again
		r.check(<-after, event.UpstreamError)
		r.expect("ann", event.UpstreamError)
	})
}

func TestWaiterGetsNoStaleAllowAfterAPurge(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.signIn("ann")
		r.hook.set(allows(time.Hour))
		waiter := r.beginAsking(tokenReview("ann"))
		r.mustPurge(Subject{Token: "ann"})
		r.check(<-waiter, event.Deadline)
	})
}

func TestPurgeRemovesAStateFileItCannotRewrite(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.stateDir = filepath.Join(r.TempDir(), "state")
		r.start()
		r.signIn("ann")
		// A folder in the temporary file's place fails each write, even for root.
		if err := os.MkdirAll(filepath.Join(r.stateDir, "allows.tmp", "full"), 0o700); err != nil {
			r.Fatal(err)
		}
		r.mustPurge(Subject{Token: "ann"})
		r.start()
		r.expectStanding("ann", false)
		if r.logged("cannot be saved") == 0 {
			r.Error("the failed write was not logged")
		}
	})
}
