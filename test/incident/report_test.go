package main

import (
	"bytes"
	"encoding/xml"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/contender"
)

func goodOutage() figures {
	return figures{nodeSuccess: 100, nodeP90: 5, badPassed: 0, badMedian: 2, badLongest: 3010, peakCalls: 13, recovery: 4}
}

func TestEachMissFailsTheRun(t *testing.T) {
	judge := func(c contender.Name, f figures) error {
		return results{{Scenario: "outage", Contender: c, Figures: f}}.misses()
	}
	if err := judge(contender.Breakwater, goodOutage()); err != nil {
		t.Fatalf("figures within the targets failed: %v", err)
	}
	for m, bad := range (figures{nodeSuccess: 99.99, nodeP90: 100, badPassed: 1, badMedian: 100, badLongest: 3501, peakCalls: 14, recovery: 6.1}) {
		f := goodOutage()
		f[m] = bad
		if err := judge(contender.Breakwater, f); err == nil || !strings.Contains(err.Error(), m.row().label) {
			t.Errorf("%s = %v: got %v, want a miss that names it", m, bad, err)
		}
		if err := judge(contender.Nginx, f); err != nil {
			t.Errorf("a peer was judged: %v", err)
		}
		delete(f, m)
		if judge(contender.Breakwater, f) == nil {
			t.Errorf("%s was not measured, yet met its target", m)
		}
	}
}

func TestDefaultCapIsJudgedButItsRecoveryIsNot(t *testing.T) {
	f := goodOutage()
	run := results{{Scenario: "outage-default-cap", Contender: contender.Breakwater, Figures: f}}
	f[peakCalls], f[recovery] = 8, 10
	if err := run.misses(); err != nil {
		t.Errorf("a slow recovery failed the run: %v", err)
	}
	var report strings.Builder
	if run.print(&report); !strings.Contains(report.String(), "goal of 2 s: MISSED") {
		t.Errorf("the report hides the missed goal:\n%s", &report)
	}
	if f[peakCalls] = 9; run.misses() == nil {
		t.Error("9 calls at once met a cap of 8")
	}
}

func TestOneFailureIsNeverRoundedAway(t *testing.T) {
	if got := nodeSuccess.format(100 * 14499.0 / 14500); got != "99.9%" {
		t.Errorf("got %s, want 99.9%%", got)
	}
}

func TestChartNeedsEveryResult(t *testing.T) {
	var all results
	for _, s := range scenarios()[:chartedScenarios] {
		for _, c := range contender.All() {
			all = append(all, result{Scenario: s.name, Contender: c, Figures: figures{nodeSuccess: 41.5}})
		}
	}
	svg, err := drawChart(all)
	if err != nil {
		t.Fatal(err)
	}
	if err := xml.Unmarshal(svg, new(struct{})); err != nil {
		t.Errorf("the chart is not XML: %v", err)
	}
	if got := bytes.Count(svg, []byte(">41.5%<")); got != len(all) {
		t.Errorf("%d bars carry their figure, want %d", got, len(all))
	}
	if _, err := drawChart(all[1:]); err == nil {
		t.Error("a chart was drawn with a result missing")
	}
}
