package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
)

// Each event holds its object twice, so 41 of them make one batch of 74 MB. The sink
// starts to read only after a review's body would have timed out.
func TestAuditBatchOfAnySizeArrives(t *testing.T) {
	t.Parallel()
	const events, objectSize = 41, 900_000
	for _, way := range ways() {
		t.Run(way, func(t *testing.T) {
			var received, attempts atomic.Int64
			sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				attempts.Add(1)
				time.Sleep(11 * time.Second)
				batch, err := io.ReadAll(r.Body)
				if err == nil && len(batch) > 2*events*objectSize {
					received.Add(int64(bytes.Count(batch, []byte(`"auditID"`))))
				}
			}))
			t.Cleanup(sink.Close)
			dir := t.TempDir()
			kubeconfig := filepath.Join(dir, "sink.kubeconfig")
			if way == direct {
				must(t, kube.Kubeconfig{Server: sink.URL}.Write(kubeconfig))
			} else {
				// init used to write this limit.
				_, kubeconfig = serveMutualTLS(t, harness.Webhook{URL: sink.URL, Settings: []string{"mode: " + way, "limits: {maxBodySize: 64Mi}"}}, "/events")
			}
			must(t, harness.Files{"policy.yaml": []byte(`{"apiVersion":"audit.k8s.io/v1","kind":"Policy","omitStages":["RequestReceived"],
"rules":[{"level":"RequestResponse","users":["admin"],"verbs":["create"]}]}`)}.Write(dir))
			cluster := kube.New(t, "--audit-policy-file="+filepath.Join(dir, "policy.yaml"), "--audit-webhook-config-file="+kubeconfig,
				fmt.Sprint("--audit-webhook-batch-max-size=", events), "--audit-webhook-batch-max-wait=10m")
			client, err := cluster.NewClient()
			must(t, err)
			t.Cleanup(client.Close)

			object := []byte(`{"metadata":{"name":"large"},"data":{"key":"` + strings.Repeat("x", objectSize) + `"}}`)
			for range events {
				_, err := client.Do(t.Context(), cluster.AdminToken, http.MethodPost, "/api/v1/namespaces/default/configmaps?dryRun=All", object)
				must(t, err)
			}
			harness.Eventually(t, "the batch arrives", func() bool { return received.Load() == events })
			if attempts.Load() != 1 {
				t.Errorf("it took %d attempts", attempts.Load())
			}
		})
	}
}
