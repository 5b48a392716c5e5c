package faults

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/stall"
)

// HTTP/2 puts no time limit on headers, so there only the budget can thin the
// crowd. On HTTP/1.1 a crowd that was kept would pass the rig's memory limit.
func TestUnfinishedHeaders(t *testing.T) {
	const clients = 2000
	for _, style := range []stall.Style{stall.TinyFields, stall.BesideStream} {
		t.Run(string(style), func(t *testing.T) {
			p := http1
			if style.HTTP2() {
				p = http2
			}
			r := newRig(t, setup{protocol: p})
			r.keepServingKnownUser()
			early := r.connect(1)[0]

			crowd, err := stall.Gather(r.Address, r.tls, style, clients)
			defer crowd.Leave()
			check(t, err)
			r.connect(1) // once this is answered, none of the crowd is still waiting to be accepted
			harness.Eventually(t, "most of the crowd is cut off", func() bool { return r.Metric("process_open_fds") < clients/3 })

			// The budget is spent, and none of it is these callers' to pay.
			request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, r.URL, bytes.NewReader(harness.AdmissionReview("uid", 2<<20)))
			check(t, err)
			request.Header.Set("Authorization", "Bearer "+strings.Repeat("x", 20<<10))
			for name, client := range map[string]*http.Client{"an old": {Transport: early}, "a new": harness.NewClient(r.tls)} {
				request.Body, _ = request.GetBody()
				if res, err := harness.Do(client, request.Clone(t.Context())); err != nil || res.Code != http.StatusOK {
					t.Errorf("a large review with large headers, on %s connection, got %v, %v", name, res, err)
				}
				client.CloseIdleConnections()
			}
			r.awaitLogin("newcomer")
		})
	}
}
