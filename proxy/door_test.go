package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"
)

func (r *rig) expectNothingHeld() {
	r.Helper()
	door := &r.proxy.current()[0].hook.door
	if requests, bodies, replies := door.requests.Load(), door.bodies.used.Load(), door.replies.used.Load(); requests != 0 || bodies != 0 || replies != 0 {
		r.Errorf("still held: %d requests, %d bytes of bodies, %d of replies", requests, bodies, replies)
	}
}

func TestEveryEndingGivesBackWhatItHeld(t *testing.T) {
	padding := strings.Repeat(" ", 4*smallBody)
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
		for range maxHeldBytes / (16 << 20) {
			req := post(r.Context(), "/", "")
			req.Body, req.ContentLength = io.NopCloser(io.MultiReader(strings.NewReader(admissionReview(smallBody)), rest)), 16<<20
			r.begin(req)
		}
		full := r.ask(admissionReview(smallBody))
		token := r.ask(tokenReview("ann"))
		stalled.CloseWithError(io.ErrUnexpectedEOF)
		r.callers.Wait()
		r.check(full, OutcomeAtCapacity)
		r.check(token, OutcomeAllowed)
		r.check(r.ask(admissionReview(smallBody)), OutcomeForwarded)
		r.expectNothingHeld()
	})
}

// The count stands in for thousands of waiting requests.
func TestCrowdShutsOutStrangersFirst(t *testing.T) {
	onFakeTime(t, func(r *rig) {
		r.start()
		r.signIn("ann", "bob")
		held := &r.proxy.current()[0].hook.door.requests
		held.Add(maxHeldStrangers)
		r.expect("stranger", OutcomeAtCapacity)
		r.expect("ann", OutcomeAllowed)
		held.Add(maxHeldRequests - maxHeldStrangers)
		r.expect("ann", OutcomeCachedAllow)
		r.expect("bob", OutcomeStaleAllow)
		r.expect("stranger", OutcomeAtCapacity)
		r.check(r.ask(tokenReview("ann")+strings.Repeat(" ", smallBody)), OutcomeAtCapacity)
		r.check(r.ask(admissionReview(0)), OutcomeAtCapacity)
		r.expectCalls("bob", 1)
		held.Add(-maxHeldRequests)
		r.expectNothingHeld()
	})
}

func TestReadReturnsTheBodyOrRefusesIt(t *testing.T) {
	const limit = 3 * smallBody
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{1, 2 << 10, smallBody, limit, 2 * limit}).Draw(t, "near") + rapid.IntRange(-1, 2).Draw(t, "offset")
		body := bytes.Repeat([]byte("0123456"), size)[:size]
		var reader io.Reader = bytes.NewReader(body)
		if rapid.Bool().Draw(t, "in pieces") {
			reader = iotest.HalfReader(iotest.DataErrReader(reader))
		}
		var b budget
		got, err := b.read(reader, rapid.SampledFrom([]int64{-1, int64(size)}).Draw(t, "declared"), limit)
		switch {
		case size > limit && (!errors.Is(err, errTooLarge) || !bytes.HasPrefix(body, got.data)):
			t.Fatalf("an oversize body gave %v", err)
		case size <= limit && (err != nil || !bytes.Equal(got.data, body)):
			t.Fatalf("read %d of %d bytes: %v", len(got.data), size, err)
		case err == nil && size > smallBody+1 && b.used.Load() < int64(size-1):
			t.Fatalf("%d bytes cost %d", size, b.used.Load())
		}
		got.release()
		if got.release(); b.used.Load() != 0 {
			t.Fatalf("%d bytes are still on the budget", b.used.Load())
		}
	})
}
