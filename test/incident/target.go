package main

import (
	"fmt"
	"math"
	"strconv"
)

// measure names a figure. Its value is the key in the JSON results.
type measure string

const (
	nodeSuccess    measure = "nodeSuccessPercent"
	nodeP90        measure = "nodeP90Milliseconds"
	nodeP99        measure = "nodeP99Milliseconds"
	loginsFirstTry measure = "loginsFirstTryPercent"
	loginsInTheEnd measure = "loginsWithinThreeTriesPercent"
	recovery       measure = "recoverySeconds"
	badPassed      measure = "badTokensPassed"
	badMedian      measure = "badTokenMedianMilliseconds"
	badLongest     measure = "badTokenLongestMilliseconds"
	peakCalls      measure = "peakCallsAtWebhook"
	totalCalls     measure = "callsToWebhook"
	// controlP99 times requests that need no webhook. When it is high, so is
	// every other latency, and the cause is the machine.
	controlP99 measure = "controlP99Milliseconds"
)

// figures lacks a measure that a run did not yield. That misses any target.
type figures map[measure]float64

type row struct {
	measure measure
	label   string
	unit    string
}

func rows() []row {
	return []row{
		{nodeSuccess, "Node requests that succeed", "%"},
		{nodeP90, "Node request, p90", " ms"},
		{nodeP99, "Node request, p99", " ms"},
		{loginsFirstTry, "Logins on the first try", "%"},
		{loginsInTheEnd, "Logins within 3 tries", "%"},
		{recovery, "First login after the outage", " s"},
		{badPassed, "Bad tokens that pass", ""},
		{badMedian, "Bad token's wait, median", " ms"},
		{badLongest, "Bad token's wait, longest", " ms"},
		{peakCalls, "Peak calls at the webhook", ""},
		{totalCalls, "Calls to the webhook", ""},
		{controlP99, "Control, with no webhook, p99", " ms"},
	}
}

func (m measure) row() row {
	for _, r := range rows() {
		if r.measure == m {
			return r
		}
	}
	panic("no row for " + m)
}

func (m measure) format(value float64) string {
	unit := m.row().unit
	switch {
	case unit == "%": // Down, so that 100% means every one.
		value = math.Floor(value*10+1e-9) / 10
	case value < 100:
		value = math.Round(value*10) / 10
	default:
		value = math.Round(value)
	}
	return strconv.FormatFloat(value, 'f', -1, 64) + unit
}

func (f figures) format(m measure) string {
	value, ok := f[m]
	switch {
	case ok:
		return m.format(value)
	case m == recovery:
		return "over " + m.format(recoveryLimit.Seconds())
	default:
		return "not measured"
	}
}

type comparison string

const (
	atLeast comparison = "at least"
	atMost  comparison = "at most"
	under   comparison = "under"
	// hopedAtMost is judged and shown like the rest, but does not fail the run.
	hopedAtMost comparison = "goal of"
)

type target struct {
	measure    measure
	comparison comparison
	bound      float64
}

func (t target) metBy(f figures) bool {
	value, ok := f[t.measure]
	switch t.comparison {
	case atLeast:
		return ok && value >= t.bound
	case under:
		return ok && value < t.bound
	default:
		return ok && value <= t.bound
	}
}

func (t target) String() string {
	return fmt.Sprintf("%s %s", t.comparison, t.measure.format(t.bound))
}
