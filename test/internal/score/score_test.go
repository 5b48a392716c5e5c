package score

import (
	"encoding/json"
	"encoding/xml"
	"math"
	"strings"
	"testing"
)

func waited(b Bound, seconds map[string]float64) *Scenario {
	s := &Scenario{Name: "s", Targets: []Target{{"wait (s)", b}}, Charted: []string{"wait (s)"}}
	for contender, value := range seconds {
		s.Of(contender).Add("wait (s)", value)
		s.Of(contender).Outcomes = map[string]int{"new/deadline": 7}
	}
	return s
}

func TestWhatFailsARun(t *testing.T) {
	type waits = map[string]float64
	level := Bound{High: 1, Over: "rival"}
	for name, c := range map[string]struct {
		*Scenario
		fails bool
	}{
		"at the bound":       {waited(AtMost(2), waits{Breakwater: 2}), false},
		"over it":            {waited(AtMost(2), waits{Breakwater: 2.01}), true},
		"below a floor":      {waited(AtLeast(2), waits{Breakwater: 1.99}), true},
		"not measured":       {waited(AtMost(2), waits{Breakwater: math.NaN()}), true},
		"a rival over it":    {waited(AtMost(2), waits{"rival": 9}), false},
		"a rival's void run": {&Scenario{Results: []*Result{{Contender: "rival", Error: "void"}}}, true},
		"level":              {waited(level, waits{"rival": 10, Breakwater: 11}), false},
		"not level":          {waited(level, waits{"rival": 10, Breakwater: 12}), true},
		"level with nothing": {waited(level, waits{Breakwater: 0}), true},
	} {
		if err := c.Misses(); (err != nil) != c.fails {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAMissIsShownWithItsOutcomesAndSurvivesJSON(t *testing.T) {
	data, err := json.Marshal(waited(Between(2, math.Inf(1)), map[string]float64{Breakwater: 100.0 / 14500}))
	if err != nil {
		t.Fatal(err)
	}
	var read Scenario
	if err := json.Unmarshal(data, &read); err != nil {
		t.Fatal(err)
	}
	var report strings.Builder
	read.Print(&report)
	for _, words := range []string{"0.0069", "at least 2: MISSED", "new/deadline 7"} {
		if !strings.Contains(report.String(), words) {
			t.Errorf("the report lacks %q:\n%s", words, &report)
		}
	}
}

func TestAChartKeepsNamesAsText(t *testing.T) {
	svg := Chart("a & b", "", []*Scenario{waited(AtMost(2), map[string]float64{"<rival>": 1.25})})
	var parsed struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal(svg, &parsed); err != nil || !strings.Contains(strings.Join(parsed.Texts, " "), "<rival> 1.25") {
		t.Errorf("got %v and %q", err, parsed.Texts)
	}
}
