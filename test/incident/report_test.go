package main

import (
	"bytes"
	"encoding/xml"
	"maps"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/score"
)

func goodOutage() score.Figures {
	return score.Figures{nodeSuccess: 100, nodeP90: 5, badPassed: 0, badMedian: 2, badLongest: 3010, peakCalls: 13, recovery: 2, burstPeak: 13}
}

func judge(scenario string, c contender.Name, f score.Figures) error {
	b := newBoard()
	b.Results = []score.Result{{Scenario: scenario, Contender: c, Figures: f}}
	return b.Misses()
}

func TestEachMissFailsTheRun(t *testing.T) {
	for scenario, misses := range map[string]score.Figures{
		"outage":             {nodeSuccess: 99.99, nodeP90: 100, badPassed: 1, badMedian: 100, badLongest: 3501, peakCalls: 14, recovery: 6.1},
		"outage-no-cap":      {nodeSuccess: 99.99, recovery: 2.6, peakCalls: 257},
		"outage-after-burst": {recovery: 2.6, burstPeak: 8},
		"recovery":           {recovery: 2.1},
	} {
		if err := judge(scenario, contender.Breakwater, goodOutage()); err != nil {
			t.Fatalf("figures within the targets failed: %v", err)
		}
		for m, bad := range misses {
			f := goodOutage()
			f[m] = bad
			if err := judge(scenario, contender.Breakwater, f); err == nil || !strings.Contains(err.Error(), m.Label) {
				t.Errorf("%s, %s = %v: got %v, want a miss that names it", scenario, m.Key, bad, err)
			}
			if err := judge(scenario, contender.Nginx, f); err != nil {
				t.Errorf("a peer was judged: %v", err)
			}
			delete(f, m)
			if judge(scenario, contender.Breakwater, f) == nil {
				t.Errorf("%s, %s was not measured, yet met its target", scenario, m.Key)
			}
		}
	}
}

func TestTheWorstOfRepeatedRunsCounts(t *testing.T) {
	runs := []score.Result{
		{Figures: score.Figures{recovery: 1, nodeSuccess: 99, badMedian: 1}},
		{Figures: score.Figures{recovery: 3, nodeSuccess: 100}},
		{Figures: score.Figures{recovery: 2, nodeSuccess: 100, badMedian: 1}},
	}
	if got, want := worst(runs).Figures, (score.Figures{recovery: 3, nodeSuccess: 99}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if worst(append(runs, score.Result{Error: "void"})).Error == "" {
		t.Error("a void run was passed over")
	}
}

func TestChartNeedsEveryResult(t *testing.T) {
	b := newBoard()
	for _, s := range scenarios()[:chartedScenarios] {
		for _, c := range contender.All() {
			b.Results = append(b.Results, score.Result{Scenario: s.Name, Contender: c, Figures: score.Figures{nodeSuccess: 41.5}})
		}
	}
	svg, err := drawChart(b)
	if err != nil {
		t.Fatal(err)
	}
	if err := xml.Unmarshal(svg, new(struct{})); err != nil {
		t.Errorf("the chart is not XML: %v", err)
	}
	if got := bytes.Count(svg, []byte(">41.5%<")); got != len(b.Results) {
		t.Errorf("%d bars carry their figure, want %d", got, len(b.Results))
	}
	b.Results = b.Results[1:]
	if _, err := drawChart(b); err == nil {
		t.Error("a chart was drawn with a result missing")
	}
}
