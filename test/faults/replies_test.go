package faults

import (
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func TestBadReply(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		reply badReply
		// stalls means that only a timer can end the call.
		stalls bool
	}{
		"reset":           {reply: reset},
		"reset mid-reply": {reply: resetMidReply},
		"endless":         {reply: endless},
		"huge headers":    {reply: hugeHeaders},
		"gzip bomb":       {reply: gzipBomb},
		"deep nesting":    {reply: deeplyNested},
		"never sent":      {reply: neverSent, stalls: true},
		"dripped":         {reply: dripped, stalls: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachProtocol(t, func(t *testing.T, p protocol) {
				t.Parallel()
				s, outcome := setup{protocol: p}, "upstream_error"
				if c.stalls {
					s, outcome = impatient(p), "deadline"
				}
				r := newRig(t, s)
				r.awaitLogin(knownUser)
				r.hook.Set(c.reply.script)
				if name == "deep nesting" {
					// An admission reply is not ours to read.
					r.expectOutage(outcome, cacheable()...)
				} else {
					r.expectOutage(outcome, everyKind()...)
				}
				r.hook.Set(fakehook.Healthy)
				r.awaitLogin("newcomer")
			})
		})
	}
}

// Each of these replies is read up to the size limit before it is given up.
func TestManyOversizeRepliesAtOnce(t *testing.T) {
	for name, reply := range map[string]badReply{"endless": endless, "gzip bomb": gzipBomb} {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, func(t *testing.T, p protocol) {
				r := newRig(t, setup{protocol: p})
				r.keepServingKnownUser()
				r.hook.Set(exceptKnownUser(reply.script))
				got := r.flood(r.connect(32), 32, func(i int) []byte { return harness.AdmissionReview(strconv.Itoa(i), 0) })()
				got.only(t, "upstream_error", "at_capacity", "circuit_open", "queue_timeout")
				got.atLeast(t, 1, "upstream_error")
			})
		})
	}
}

// impatient has timers short enough to wait for, and far enough apart to tell
// which of them answered the caller.
func impatient(p protocol) setup {
	return setup{protocol: p, deadline: 300 * time.Millisecond, timeout: 4 * time.Second}
}

func cacheable() [][]byte {
	return [][]byte{harness.TokenReview("good-stranger"), harness.AccessReview("stranger")}
}

func everyKind() [][]byte { return append(cacheable(), harness.AdmissionReview("uid", 0)) }

// expectOutage checks that these reviews fail, that the known user lives on a
// stale answer, and that every slot comes back while the fault still lasts.
func (r *rig) expectOutage(outcome string, reviews ...[]byte) {
	r.t.Helper()
	var callers sync.WaitGroup
	for _, review := range reviews {
		callers.Go(func() { r.expect(review, http.StatusServiceUnavailable, outcome) })
	}
	if res := r.expect(harness.TokenReview(knownToken), http.StatusOK, "stale_allow"); res.User() != knownUser {
		r.t.Errorf("the known user got %v", res)
	}
	callers.Wait()
	r.awaitNothingHeld()
}
