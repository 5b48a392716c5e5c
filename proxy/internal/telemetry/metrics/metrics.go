// Package metrics publishes values that are counted elsewhere. Reading them at
// scrape time means that a gauge cannot drift from the thing it measures, and
// that a webhook's series go when it does.
package metrics

import (
	"maps"

	"github.com/prometheus/client_golang/prometheus"
)

// prefix is added to every name.
const prefix = "breakwater_"

// NewCounter is for what nothing else counts. Writer.Collect publishes it.
func NewCounter(name, help string, labels ...string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
}

// NewHistogram is the same for durations in seconds. Queries name its bounds.
func NewHistogram(name, help string, labels ...string) *prometheus.HistogramVec {
	bounds := []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2, 3, 5, 10, 15, 60}
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: bounds}, labels)
}

// Writer publishes the samples of one scrape.
type Writer struct {
	out chan<- prometheus.Metric
	// fixed are the label names and values that every sample gets.
	fixed prometheus.Labels
}

// NewWriter returns a writer whose samples all carry the fixed labels.
func NewWriter(out chan<- prometheus.Metric, fixed prometheus.Labels) Writer {
	return Writer{out, fixed}
}

// With returns a writer with one more fixed label.
func (w Writer) With(label, value string) Writer {
	fixed := prometheus.Labels{label: value}
	maps.Copy(fixed, w.fixed)
	return Writer{w.out, fixed}
}

// Collect publishes the samples of counters and histograms.
func (w Writer) Collect(collectors ...prometheus.Collector) {
	for _, c := range collectors {
		prometheus.WrapCollectorWith(w.fixed, c).Collect(w.out)
	}
}

// Family is the samples of one metric.
type Family struct {
	out  chan<- prometheus.Metric
	desc *prometheus.Desc
	kind prometheus.ValueType
}

// Gauge begins a gauge.
func (w Writer) Gauge(name, help string, labels ...string) Family {
	return Family{w.out, prometheus.NewDesc(prefix+name, help, labels, w.fixed), prometheus.GaugeValue}
}

// Counter begins a counter.
func (w Writer) Counter(name, help string, labels ...string) Family {
	f := w.Gauge(name, help, labels...)
	f.kind = prometheus.CounterValue
	return f
}

// Set publishes one sample.
func (f Family) Set(value float64, labels ...string) {
	f.out <- prometheus.MustNewConstMetric(f.desc, f.kind, value, labels...)
}

// SetBool publishes 1 or 0.
func (f Family) SetBool(value bool, labels ...string) {
	if value {
		f.Set(1, labels...)
	} else {
		f.Set(0, labels...)
	}
}

// Collector makes a Prometheus collector of a function. Its series come and go
// with reloads, so it describes none in advance.
type Collector func(out chan<- prometheus.Metric)

// Describe implements prometheus.Collector.
func (Collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c Collector) Collect(out chan<- prometheus.Metric) { c(out) }
