package worlds

import (
	"net/http"
	"reflect"
	"testing"
	"time"
)

// The figures are those of kube-apiserver 1.34. Two replicas put real HTTP in the way.
func TestCallersRetryAsKubeAPIServerDoes(t *testing.T) {
	for name, c := range map[string]struct {
		kind  Kind
		reply Reply
		calls int
		took  time.Duration
	}{
		"401":                   {Token, http.StatusUnauthorized, 1, 0},
		"503":                   {Token, http.StatusServiceUnavailable, 1, 0},
		"429":                   {Token, http.StatusTooManyRequests, 5, 4500 * time.Millisecond},
		"520":                   {Access, 520, 5, 4500 * time.Millisecond},
		"reset":                 {Token, Reset, 5, 4500 * time.Millisecond},
		"Retry-After":           {Token, throttled, 31, 30 * time.Second},
		"admission 500":         {Admission, http.StatusInternalServerError, 1, 0},
		"admission Retry-After": {Admission, throttled, 10, 10 * time.Second},
	} {
		for replicas := 1; replicas <= 2; replicas++ {
			w := World{Kind: c.kind, Replicas: replicasOf(replicas, 0), Faults: []Fault{{Wait: time.Millisecond, Reply: c.reply}}, Streams: []Stream{atOnce(1)}}
			got := Simulate(t, w, Contender{NoProxy: true})
			if try := got.Tries[0]; len(got.Calls) != c.calls || try.Took.Round(100*time.Millisecond) != c.took || try.Decision != Undecided {
				t.Errorf("%s, %d replicas: %d calls and %+v, want %d calls in %v", name, replicas, len(got.Calls), try, c.calls, c.took)
			}
		}
	}
}

func TestAReviewThatIsRejectedOrLateIsNotServed(t *testing.T) {
	for name, w := range map[string]World{
		"denied access":    {Kind: Access, Faults: []Fault{{Reply: Deny}}},
		"rejected object":  {Kind: Admission, Faults: []Fault{{Reply: Deny}}},
		"allowed too late": {Median: 11 * time.Second, Leaves: 10 * time.Second},
	} {
		w.Streams = []Stream{atOnce(3)}
		if got := Simulate(t, w, Contender{NoProxy: true}).Score(); got.Good != 3 || got.Served != 0 {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestASeedFixesTheWorldAndItsLoad(t *testing.T) {
	for seed := range uint64(len(Wide.Faults())) {
		if a, b := Wide.World(seed), Wide.World(seed); !reflect.DeepEqual(a, b) || !reflect.DeepEqual(a.arrivals(), b.arrivals()) {
			t.Errorf("seed %d drew two worlds: %s; %s", seed, a.Story, b.Story)
		}
	}
}

func TestHarmTakesTwoPointsAndThreeReviews(t *testing.T) {
	for _, c := range []struct {
		good, lost int
		harms      bool
	}{{1000, 20, false}, {1000, 21, true}, {10, 2, false}, {10, 3, true}} {
		if got := (Score{Good: c.good, Served: c.good - c.lost}).Harms(Score{Good: c.good, Served: c.good}); got != c.harms {
			t.Errorf("losing %d of %d: got %t", c.lost, c.good, got)
		}
	}
}
