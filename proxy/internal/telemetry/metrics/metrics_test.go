package metrics

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
)

func histogramOf(durations ...time.Duration) *Histogram {
	h := new(Histogram)
	for _, d := range durations {
		h.Observe(d)
	}
	return h
}

func TestQuantileIsRightToWithinATenth(t *testing.T) {
	for want := 150 * time.Microsecond; want < 10*time.Minute; want += want / 7 {
		got := histogramOf(want/50, want, want, 30*want).Quantile(0.5)
		if math.Abs(got/want.Seconds()-1) > 0.1 {
			t.Errorf("calls of %s have a median of %g s", want, got)
		}
	}
	if got := new(Histogram).Quantile(0.5); got != 0 {
		t.Errorf("no calls have a median of %g s", got)
	}
}

func TestAddSinceLeavesOnlyWhatIsNew(t *testing.T) {
	var recent Histogram
	recent.AddSince(histogramOf(time.Minute, time.Second), histogramOf(time.Minute))
	if recent != *histogramOf(time.Second) {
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
	theirs := prometheus.NewHistogram(prometheus.HistogramOpts{Name: "breakwater_seconds", Help: "Time.", Buckets: published})
	for _, d := range durations {
		theirs.Observe(d.Seconds())
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(theirs)
	ours := prometheus.NewRegistry()
	ours.MustRegister(Collector(func(out chan<- prometheus.Metric) {
		NewWriter(out, nil).Histogram("seconds", "Time.").SetHistogram(histogramOf(durations...))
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
