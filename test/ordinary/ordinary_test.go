package main

import (
	"bytes"
	"encoding/xml"
	"slices"
	"testing"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/score"
)

func TestEveryRowCanBeRunAndMissed(t *testing.T) {
	for _, r := range rows() {
		if chosen, err := chooseRows(r.Name); err != nil || len(chosen) != 1 {
			t.Errorf("%s chooses %d rows: %v", r.Name, len(chosen), err)
		}
		if r.rate < 1 || r.rate > alone {
			t.Errorf("%s has a rate of %d, which the schedule cannot fit", r.Name, r.rate)
		}
		for _, name := range r.Contenders(contender.Names{contender.Breakwater}) {
			if !slices.Contains(r.layout.contenders(), name) {
				t.Errorf("%s is judged by %s, which its layout lacks", r.Name, name)
			}
		}
		b := newBoard()
		b.Results = []score.Result{{Scenario: r.Name, Contender: contender.Breakwater}}
		if b.Misses() == nil {
			t.Errorf("%s passes with nothing measured", r.Name)
		}
	}
	if _, err := chooseRows("replicas,hang"); err == nil {
		t.Error("a name that is no row's was accepted")
	}
}

func TestChartShowsEachResultAndEachMiss(t *testing.T) {
	b := newBoard()
	b.Results = []score.Result{
		{Scenario: "burst-logins", Contender: contender.None, Figures: score.Figures{failed: 0}},
		{Scenario: "burst-logins", Contender: contender.Breakwater, Figures: score.Figures{failed: 41.5}, Quick: true},
	}
	svg, err := drawChart(b)
	if err != nil {
		t.Fatal(err)
	}
	if err := xml.Unmarshal(svg, new(struct{})); err != nil {
		t.Errorf("the chart is not XML: %v", err)
	}
	for _, text := range []string{">0%<", ">41.5%<", "Targets missed: 1 of 1", "(shortened)"} {
		if bytes.Count(svg, []byte(text)) != 1 {
			t.Errorf("the chart should hold %q once:\n%s", text, svg)
		}
	}
}
