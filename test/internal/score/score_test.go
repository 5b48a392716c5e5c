package score

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/contender"
)

var wait = Measure{Key: "wait", Label: "The wait", Unit: Seconds}

func board(target Target, results ...Result) *Board {
	for i := range results {
		results[i].Scenario = "s"
	}
	return &Board{Measures: []Measure{wait}, Scenarios: []Scenario{{Name: "s", Targets: []Target{target}}}, Results: results}
}

func waited(name contender.Name, seconds float64) Result {
	return Result{Contender: name, Figures: Figures{wait: seconds}, Outcomes: map[string]int{"new/deadline": 7}}
}

func TestWhatFailsARun(t *testing.T) {
	const ours, none = contender.Breakwater, contender.None
	relative := AtMost(wait, 1.5).Times(none)
	for name, c := range map[string]struct {
		board *Board
		fails bool
	}{
		"at the bound":          {board(AtMost(wait, 2), waited(ours, 2)), false},
		"over it":               {board(AtMost(wait, 2), waited(ours, 2.01)), true},
		"at a strict bound":     {board(Under(wait, 2), waited(ours, 2)), true},
		"below a floor":         {board(AtLeast(wait, 2), waited(ours, 1.99)), true},
		"not measured":          {board(AtMost(wait, 2), Result{Contender: ours}), true},
		"a rival over it":       {board(AtMost(wait, 2), waited(none, 9)), false},
		"a rival's void run":    {board(AtMost(wait, 2), Result{Contender: none, Error: "void"}), true},
		"within a multiple":     {board(relative, waited(none, 10), waited(ours, 15)), false},
		"past a multiple":       {board(relative, waited(none, 10), waited(ours, 16)), true},
		"a multiple of nothing": {board(relative, waited(ours, 0)), true},
		"a later run that met":  {board(AtMost(wait, 2), waited(ours, 9), waited(ours, 1)), false},
	} {
		if err := c.board.Misses(); (err != nil) != c.fails {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAMissIsShownWithItsOutcomesAndSurvivesAFile(t *testing.T) {
	saved, read := board(AtMost(wait, 2), waited(contender.Breakwater, 3)), board(AtMost(wait, 2))
	file := filepath.Join(t.TempDir(), "results.json")
	if err := saved.Write(file); err != nil {
		t.Fatal(err)
	}
	if err := read.Read([]string{file}); err != nil || !reflect.DeepEqual(read.Results, saved.Results) {
		t.Fatalf("read %v, %v; want %v", read.Results, err, saved.Results)
	}
	var report strings.Builder
	read.Print(&report)
	for _, words := range []string{"at most 2 s: MISSED", "new/deadline 7"} {
		if !strings.Contains(report.String(), words) {
			t.Errorf("the report lacks %q:\n%s", words, &report)
		}
	}
}

func TestOneFailureIsNeverRoundedAway(t *testing.T) {
	for want, got := range map[string]string{
		"99.9%": Measure{Unit: Passed}.Format(100 * 14499.0 / 14500),
		"0.1%":  Measure{Unit: Failed}.Format(100 * 1.0 / 14500),
		"0%":    Measure{Unit: Failed}.Format(0),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
