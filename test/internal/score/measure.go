// Package score holds what the benchmarks measured, judges Breakwater's figures
// against its targets, and reports on both as text, JSON and SVG.
package score

import (
	"math"
	"strconv"
)

// Unit decides how a figure is written.
type Unit int

// The units. Shares are in percent, and are rounded toward the worse side, so
// that 100% passed and 0% failed mean exactly that.
const (
	Count Unit = iota
	Passed
	Failed
	Milliseconds
	Seconds
	MiB
	Ratio
)

// Measure is one thing that a benchmark measures.
type Measure struct {
	// Key names it in JSON, and Label in a table.
	Key, Label string
	Unit       Unit
	// Missing stands in a table for a figure that a run did not yield.
	Missing string
}

// MarshalText makes a Measure a key in JSON.
func (m Measure) MarshalText() ([]byte, error) { return []byte(m.Key), nil }

// Format writes a value with its unit.
func (m Measure) Format(value float64) string {
	switch {
	case m.Unit == Passed:
		value = math.Floor(value*10+1e-9) / 10
	case m.Unit == Failed:
		value = math.Abs(math.Ceil(value*10-1e-9)) / 10
	case m.Unit == Ratio:
		value = math.Round(value*100) / 100
	case value < 100:
		value = math.Round(value*10) / 10
	default:
		value = math.Round(value)
	}
	suffix := map[Unit]string{Passed: "%", Failed: "%", Milliseconds: " ms", Seconds: " s", MiB: " MiB"}
	return strconv.FormatFloat(value, 'f', -1, 64) + suffix[m.Unit]
}

// Figures lacks a measure that a run did not yield. That misses any target.
type Figures map[Measure]float64

// Format writes one figure, or says that there is none.
func (f Figures) Format(m Measure) string {
	value, ok := f[m]
	switch {
	case ok:
		return m.Format(value)
	case m.Missing != "":
		return m.Missing
	default:
		return "not measured"
	}
}
