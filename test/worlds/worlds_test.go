package worlds

import "testing"

func TestNamedWorldsMeetTheirTargets(t *testing.T) {
	all, err := Named("all")
	if err != nil {
		t.Fatal(err)
	}
	for _, w := range all {
		t.Run(w.Name, func(t *testing.T) {
			t.Parallel()
			for _, miss := range Misses(Simulate(t, w, Contender{}), Simulate(t, w, Contender{NoProxy: true})) {
				t.Errorf("%s: %s", w.Story, miss)
			}
		})
	}
}

// TestASampleOfDrawnWorlds has looser bounds than `make worlds`, since a sample this
// small is at the mercy of a few worlds.
func TestASampleOfDrawnWorlds(t *testing.T) {
	t.Parallel()
	const seeds = 48
	bound := Standing{Harmed: 10, Gain: 2, Known: 99.5, Peak: 0.5, FailWait: 1, Recovery: 1}
	var tally Tally
	for seed := range uint64(seeds) {
		w := Wide.World(seed)
		ours, none := Simulate(t, w, Contender{}).Score(), Simulate(t, w, Contender{NoProxy: true}).Score()
		if ours.Harms(none) {
			t.Logf("seed %d serves %.0f%% against %.0f%%: %s", seed, ours.Share(), none.Share(), w.Story)
		}
		tally.Add(w, ours, none)
	}
	t.Log(tally.Standing())
	for _, miss := range tally.Standing().Misses(bound) {
		t.Error(miss)
	}
}
