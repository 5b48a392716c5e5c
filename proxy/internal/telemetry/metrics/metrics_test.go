package metrics

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
)

func TestWriterPublishesWithItsFixedLabels(t *testing.T) {
	collector := Collector(func(out chan<- prometheus.Metric) {
		w := NewWriter(out, prometheus.Labels{"webhook": "a"})
		w.Counter("calls_total", "Calls.", "kind").Set(2, "token")
		w.With("replica", "b").Gauge("up", "Up.").SetBool(true)
		waits := NewCounter("waits_total", "Waits.", "flow")
		waits.WithLabelValues("new").Inc()
		w.Collect(waits)
	})
	const want = `# HELP breakwater_calls_total Calls.
# TYPE breakwater_calls_total counter
breakwater_calls_total{kind="token",webhook="a"} 2
# HELP breakwater_up Up.
# TYPE breakwater_up gauge
breakwater_up{replica="b",webhook="a"} 1
# HELP breakwater_waits_total Waits.
# TYPE breakwater_waits_total counter
breakwater_waits_total{flow="new",webhook="a"} 1
`
	if err := testutil.CollectAndCompare(collector, strings.NewReader(want)); err != nil {
		t.Error(err)
	}
}
