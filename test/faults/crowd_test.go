package faults

import (
	"bytes"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

const (
	crowd = 5000
	// noReply stands in a tally for a request that ended in a network error.
	noReply = "no reply"
)

// flood sends n reviews at once, spread over conns. It returns a function that
// waits for the replies.
func (r *rig) flood(conns []connection, n int, review func(i int) []byte) func() tally {
	return r.floodFrom(conns, n, func(i int) io.Reader { return bytes.NewReader(review(i)) })
}

func (r *rig) floodFrom(conns []connection, n int, body func(i int) io.Reader) func() tally {
	replies := make([]harness.Response, n)
	var callers sync.WaitGroup
	for i := range n {
		callers.Go(func() {
			var err error
			if replies[i], err = r.post(conns[i%len(conns)], body(i)); err != nil {
				replies[i].Outcome, replies[i].Body = noReply, []byte(err.Error())
			}
		})
	}
	r.t.Cleanup(func() {
		hangUp(conns)
		callers.Wait()
	})
	return func() tally {
		callers.Wait()
		got := tally{}
		for _, res := range replies {
			got[res.Outcome] = append(got[res.Outcome], res)
		}
		return got
	}
}

func always(review []byte) func(int) []byte { return func(int) []byte { return review } }

// tally holds a flood's replies by outcome.
type tally map[string][]harness.Response

func (got tally) only(t *testing.T, outcomes ...string) {
	t.Helper()
	for outcome, replies := range got {
		if !slices.Contains(outcomes, outcome) {
			t.Errorf("%d replies like %v; want only %v", len(replies), replies[0], outcomes)
		}
	}
}

func (got tally) atLeast(t *testing.T, n int, outcome string) {
	t.Helper()
	if len(got[outcome]) < n {
		t.Errorf("%d replies were %s; want at least %d", len(got[outcome]), outcome, n)
	}
}

func (got tally) within(t *testing.T, limit time.Duration) {
	t.Helper()
	for _, replies := range got {
		if i := slices.IndexFunc(replies, func(res harness.Response) bool { return res.Took > limit+slack }); i >= 0 {
			t.Errorf("got %v; want an answer within %v", replies[i], limit)
		}
	}
}

// exceptKnownUser keeps the webhook healthy for the known user alone.
func exceptKnownUser(script fakehook.Script) fakehook.Script {
	return func(c fakehook.Call) fakehook.Reply {
		if c.Token == knownToken {
			return fakehook.Healthy(c)
		}
		return script(c)
	}
}

// gated is a webhook that answers nobody but the known user until open is called.
func gated(script fakehook.Script) (_ fakehook.Script, open func()) {
	gate := make(chan struct{})
	return exceptKnownUser(func(c fakehook.Call) fakehook.Reply { return script(c).Until(gate) }), func() { close(gate) }
}

func (r *rig) awaitHeld(requests int) {
	r.t.Helper()
	harness.Eventually(r.t, "the crowd is held", func() bool { return int(r.Metric("breakwater_held_requests")) >= requests })
}
