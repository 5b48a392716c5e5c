package blackbox

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

func auditBatch(size int) []byte {
	return []byte(`{"kind":"EventList","apiVersion":"audit.k8s.io/v1","metadata":{},"items":[{"requestObject":"` + strings.Repeat("x", size) + `"}]}`)
}

func TestSinkThatIsSlowToReadLosesNoBatchAndHoldsUpNoLogin(t *testing.T) {
	t.Parallel()
	const batches = 3
	batch := auditBatch(12 * mebibyte)
	for _, mode := range []string{"mode: enforce", observe} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			var begun, received atomic.Int64
			wake := make(chan struct{})
			sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				begun.Add(1)
				select {
				case <-wake:
				case <-t.Context().Done():
				}
				n, _ := io.Copy(io.Discard, r.Body)
				received.Add(n)
			}))
			t.Cleanup(sink.Close)
			p := harness.Start(t, secured(certs.NewCA("front"), harness.Config{Webhooks: []harness.Webhook{
				{Name: "audit", URL: sink.URL, Settings: []string{mode, "path: /audit", "limits: {maxBodySize: 1Mi}"}},
				{Name: "tokens", URL: healthyHook(t).URL, Settings: []string{patient}},
			}}))
			want(t, p.Token("good-opens-the-one-connection"), "allowed")
			replies := send(t.Context(), p, "/audit?timeout=30s", slices.Repeat([][]byte{batch}, batches)...)
			harness.Eventually(t, "the batches are at the sink", func() bool { return begun.Load() == batches })
			time.Sleep(11 * time.Second) // past the time that a review's body gets
			want(t, p.Token("good-ann"), "allowed")
			equal(t, "bytes held", p.Metric("breakwater_held_bytes"), 0)
			close(wake)
			wantAll(t, replies, "forwarded")
			equal(t, "bytes received", received.Load(), int64(batches*len(batch)))
		})
	}
}

func TestOnlyACapThatWasSetHoldsBatchesBack(t *testing.T) {
	t.Parallel()
	const batches = 300
	for limits, atOnce := range map[string]int{"limits: {maxBodySize: 64Mi}": batches, "limits: {maxConcurrent: 100}": 100} {
		hook, p := start(t, limits)
		gate := hold(hook, always(fakehook.Text(http.StatusOK, "")))
		replies := send(t.Context(), p, "/?timeout=30s", slices.Repeat([][]byte{auditBatch(10)}, batches)...)
		awaitMetric(t, p, batches, "breakwater_held_requests")
		harness.Eventually(t, "the sink is busy", func() bool { return hook.InFlight() >= atOnce*3/4 })
		time.Sleep(100 * time.Millisecond) // for any call too many to show
		equal(t, limits+": within the cap", hook.InFlight() <= atOnce, true)
		close(gate)
		wantAll(t, replies, "forwarded")
		equal(t, "batches received", hook.Calls(), batches)
	}
}

func TestStreamedBatchFindsASinkThatRedirects(t *testing.T) {
	t.Parallel()
	hook := fakehook.Start(t, fakehook.Options{}, func(c fakehook.Call) fakehook.Reply {
		if c.URL.Path != "/events/" {
			return fakehook.Text(http.StatusTemporaryRedirect, "").WithHeader("Location", "/events/")
		}
		return fakehook.Text(http.StatusOK, "")
	})
	p, batch := harness.Serve(t, hook.URL+"/events"), auditBatch(100<<10)
	// As client-go does, this client follows redirects.
	got, err := harness.Post(t.Context(), &http.Client{Transport: p.Client.Transport}, p.URL+"/audit", batch)
	check(t, err)
	equal(t, "status", got.Code, http.StatusOK)
	equal(t, "the batch arrived whole", bytes.Equal(hook.Last().Body, batch), true)
}
