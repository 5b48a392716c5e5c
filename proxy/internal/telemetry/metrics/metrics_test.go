package metrics

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
)

func histogramOf(durations ...time.Duration) Reading {
	h := NewHistogram()
	for _, d := range durations {
		h.Observe(d.Seconds())
	}
	return Read(h)
}

func TestQuantile(t *testing.T) {
	for name, tc := range map[string]struct {
		h       Reading
		q, want float64
	}{
		"empty":                {Reading{}, 0.5, 0},
		"within a bucket":      {histogramOf(1100*time.Millisecond, 2*time.Second), 0.5, 1.5},
		"the tail":             {histogramOf(0, 0, 0, 12*time.Second), 0.875, 12.5},
		"past the last bucket": {histogramOf(time.Hour), 0.99, 60},
	} {
		if got := tc.h.Quantile(tc.q); math.Abs(got-tc.want) > 1e-9 {
			t.Errorf("%s: got %g, want %g", name, got, tc.want)
		}
	}
}

func TestAddSinceLeavesOnlyWhatIsNew(t *testing.T) {
	var recent Reading
	recent.AddSince(histogramOf(time.Minute, time.Second), histogramOf(time.Minute))
	if recent != histogramOf(time.Second) {
		t.Errorf("got %+v", recent)
	}
}

func TestWriterPublishesWithItsFixedLabels(t *testing.T) {
	collector := Collector(func(out chan<- prometheus.Metric) {
		w := NewWriter(out, prometheus.Labels{"webhook": "a"})
		w.Counter("calls_total", "Calls.", "kind").Set(2, "token")
		w.Gauge("up", "Up.").SetBool(true)
	})
	const want = `# HELP breakwater_calls_total Calls.
# TYPE breakwater_calls_total counter
breakwater_calls_total{kind="token",webhook="a"} 2
# HELP breakwater_up Up.
# TYPE breakwater_up gauge
breakwater_up{webhook="a"} 1
`
	if err := testutil.CollectAndCompare(collector, strings.NewReader(want)); err != nil {
		t.Error(err)
	}
}

func TestHistogramMatchesPrometheusOwn(t *testing.T) {
	durations := []time.Duration{0, time.Millisecond, time.Millisecond + 1, 3 * time.Second, time.Minute, time.Hour}
	upper := bounds()
	theirs := prometheus.NewHistogram(prometheus.HistogramOpts{Name: "breakwater_seconds", Help: "Time.", Buckets: upper[:]})
	for _, d := range durations {
		theirs.Observe(d.Seconds())
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(theirs)
	ours := prometheus.NewRegistry()
	ours.MustRegister(Collector(func(out chan<- prometheus.Metric) {
		NewWriter(out, nil).Histogram("seconds", "Time.").Set(histogramOf(durations...))
	}))
	if got, want := gathered(t, ours), gathered(t, registry); got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func gathered(t *testing.T, registry *prometheus.Registry) string {
	t.Helper()
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	h := families[0].GetMetric()[0].GetHistogram()
	h.CreatedTimestamp = nil
	return h.String()
}
