package proxy

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/memory"
)

func (r *rig) expectNothingHeld() {
	r.Helper()
	held := r.parts().Budgets
	if requests, bodies, replies := held.Requests.Used(), held.Bodies.Used(), held.Replies.Used(); requests != 0 || bodies != 0 || replies != 0 {
		r.Errorf("still held: %d requests, %d bytes of bodies, %d of replies", requests, bodies, replies)
	}
}

func TestEveryEndingGivesBackWhatItHeld(t *testing.T) {
	padding := strings.Repeat(" ", 4*memory.SmallBody)
	large := func(after time.Duration, status int) behaviour {
		return replies(after, status, `{"status":{"authenticated":true}}`+padding)
	}
	for _, mode := range []string{"mode: enforce", "mode: observe"} {
		for name, hook := range map[string]behaviour{
			"answered": large(quick, 200), "late": large(slow, 200), "failed": large(quick, 500), "timed out": large(time.Hour, 200),
			"cut off": func(question) reaction { return reaction{after: quick, hangUp: true} },
		} {
			t.Run(mode+" "+name, func(t *testing.T) {
				onFakeTime(t, func(r *rig) {
					r.start(mode, "limits: {maxConcurrent: 2, maxQueue: 1}")
					r.hook.set(hook)
					ctx, leave := context.WithCancel(r.Context())
					for _, body := range []string{admissionReview(0), tokenReview("ann"), tokenReview("bob"), tokenReview("cy"), "junk"} {
						r.begin(post(ctx, "/", body+padding))
						r.beginAsking(body + padding)
					}
					leave()
					pass(2 * time.Minute)
					r.expectNothingHeld()
				})
			})
		}
	}
}

func TestLargeBodiesCannotCrowdOutTokens(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		// Each sender declares 16 MiB, and stalls after the first bytes.
		rest, stalled := io.Pipe()
		for range memory.MaxBytes / (16 << 20) {
			req := post(r.Context(), "/", "")
			req.Body, req.ContentLength = io.NopCloser(io.MultiReader(strings.NewReader(admissionReview(memory.SmallBody)), rest)), 16<<20
			r.begin(req)
		}
		full := r.ask(admissionReview(memory.SmallBody))
		token := r.ask(tokenReview("ann"))
		stalled.CloseWithError(io.ErrUnexpectedEOF)
		r.callers.Wait()
		r.check(full, event.AtCapacity)
		r.check(token, event.Allowed)
		r.check(r.ask(admissionReview(memory.SmallBody)), event.Forwarded)
		r.expectNothingHeld()
	})
}

// The count stands in for thousands of waiting requests.
func TestCrowdShutsOutStrangersFirst(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.signIn("ann", "bob")
		held := r.parts().Budgets.Requests
		held.Take(memory.MaxStrangers)
		r.expect("stranger", event.AtCapacity)
		r.expect("ann", event.Allowed)
		held.Take(memory.MaxRequests - memory.MaxStrangers)
		r.expect("ann", event.CachedAllow)
		r.expect("bob", event.StaleAllow)
		r.expect("stranger", event.AtCapacity)
		r.check(r.ask(tokenReview("ann")+strings.Repeat(" ", memory.SmallBody)), event.AtCapacity)
		r.check(r.ask(admissionReview(0)), event.AtCapacity)
		r.expectCalls("bob", 1)
		held.Release(memory.MaxRequests)
		r.expectNothingHeld()
	})
}
