package faults

import (
	"bytes"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

const large = 16 << 20

// Together the bodies are twice the pod's memory. The webhook echoes each, so
// that replies are as large.
func TestManyLargeBodiesAtOnce(t *testing.T) {
	const callers = 64
	review := harness.AdmissionReview("uid", large)
	eachProtocol(t, func(t *testing.T, p protocol) {
		r := newRig(t, setup{protocol: p})
		r.keepServingKnownUser()
		var admitted atomic.Int32
		script, open := gated(func(c fakehook.Call) fakehook.Reply {
			admitted.Add(1)
			return fakehook.Reply{Body: c.Body}
		})
		r.hook.Set(script)
		wait := r.flood(r.connect(callers), callers, always(review))
		harness.Eventually(t, "each body is held or shed", func() bool {
			return admitted.Load() > 0 && int(r.Metric("breakwater_held_requests"))+r.counted("at_capacity") >= callers
		})
		check(t, r.tryKnownUser())

		open()
		got := wait()
		got.atLeast(t, 1, "forwarded")
		got.only(t, "forwarded", "at_capacity")
		if answered := r.counted("forwarded") + r.counted("at_capacity"); answered != callers {
			t.Errorf("%d of %d were forwarded or shed", answered, callers)
		}
		for _, res := range got["forwarded"] {
			if !bytes.Equal(res.Body, review) {
				t.Errorf("%d bytes went out, and %d different ones came back", len(review), len(res.Body))
			}
		}
	})
}

func TestLargeRepliesThatNobodyReads(t *testing.T) {
	t.Parallel()
	reply := fakehook.Reply{Body: harness.AdmissionReview("uid", large)}
	eachProtocol(t, func(t *testing.T, p protocol) {
		t.Parallel()
		r := newRig(t, setup{protocol: p})
		r.keepServingKnownUser()
		r.hook.Set(exceptKnownUser(func(fakehook.Call) fakehook.Reply { return reply }))
		for _, conn := range r.connect(1) {
			request, err := http.NewRequest(http.MethodPost, r.URL, bytes.NewReader(harness.AdmissionReview("uid", 0)))
			check(t, err)
			res, err := conn.RoundTrip(request)
			check(t, err)
			defer res.Body.Close()
			if res.StatusCode != http.StatusOK {
				t.Fatalf("got %s", res.Status)
			}
		}
		if held := r.Metric("breakwater_held_bytes"); held < large {
			t.Fatalf("only %.0f bytes are held, so the replies did not back up", held)
		}
		r.awaitNothingHeld()
	})
}

func TestGzipBombAsARequest(t *testing.T) {
	t.Parallel()
	r := newRig(t, setup{protocol: http1})
	request, err := http.NewRequest(http.MethodPost, r.URL, bytes.NewReader(bomb(harness.AdmissionReview("uid", 0))))
	check(t, err)
	request.Header.Set("Content-Encoding", "gzip")
	res, err := harness.Do(r.Client, request)
	check(t, err)
	if res.Outcome != "bad_request" || r.hook.Calls() != 0 {
		t.Errorf("got %v, and the webhook had %d calls", res, r.hook.Calls())
	}
}

func TestDeepNesting(t *testing.T) {
	// kube-apiserver's decoder gives up past 10,000 levels.
	const legal, illegal = 9000, 400_000
	r := newRig(t, setup{protocol: http1})
	r.keepServingKnownUser()

	for _, review := range everyKind() {
		r.expect(withNesting(review, illegal), http.StatusBadRequest, "bad_request")
	}
	r.expect(withNesting(harness.AdmissionReview("uid", 0), large/2), http.StatusBadRequest, "bad_request")
	r.expect(withNesting(harness.AdmissionReview("uid", 0), legal), http.StatusOK, "forwarded")
	r.expect(withNesting(harness.TokenReview("good-deep"), legal), http.StatusOK, "allowed")
	r.expect(harness.TokenReview(harness.JWT(string(withNesting([]byte(`{"iss":"x"}`), illegal/2)))), http.StatusOK, "denied")

	// A decoder that recursed would grow a deep stack for each of these.
	const callers = 1000
	got := r.flood(r.connect(callers), callers, func(i int) []byte {
		return withNesting(harness.TokenReview(fmt.Sprint("good-deep-", i)), 11_000)
	})()
	got.only(t, "bad_request")
}
