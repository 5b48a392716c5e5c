// Package metrics publishes values that are counted elsewhere. Reading them at
// scrape time means that a gauge cannot drift from the thing it measures, and
// that a webhook's series go when it does.
package metrics

import "github.com/prometheus/client_golang/prometheus"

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

// Family is the samples of one metric.
type Family struct {
	out  chan<- prometheus.Metric
	desc *prometheus.Desc
	kind prometheus.ValueType
}

// Gauge begins a gauge. The name goes without the "breakwater_" prefix.
func (w Writer) Gauge(name, help string, labels ...string) Family {
	return Family{w.out, prometheus.NewDesc("breakwater_"+name, help, labels, w.fixed), prometheus.GaugeValue}
}

// Counter begins a counter.
func (w Writer) Counter(name, help string, labels ...string) Family {
	f := w.Gauge(name, help, labels...)
	f.kind = prometheus.CounterValue
	return f
}

// Histogram begins a histogram.
func (w Writer) Histogram(name, help string, labels ...string) Family {
	return w.Gauge(name, help, labels...)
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
