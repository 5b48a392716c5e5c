package worlds

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	// usual is how long a healthy webhook takes, unless a world says otherwise.
	usual = 100 * time.Millisecond
	quick = 10 * time.Millisecond

	// ShortAllowTTL lets a short world reach stale answers.
	ShortAllowTTL = 5 * time.Second
	// pastCaches is when neither that nor kube-apiserver's cache holds an allow any more.
	pastCaches = 15 * time.Second
)

// Sets names the sets that the named worlds come in.
const Sets = "ordinary, hard, incident, variants"

func sets() map[string][]World {
	return map[string][]World{"ordinary": ordinaryWorlds(), "hard": hardWorlds(), "incident": Incident(), "variants": incidentVariants()}
}

// Named returns the worlds that a list selects. Its words, separated by commas,
// are names, patterns such as "burst-*", sets, or "all".
func Named(list string) (chosen []World, err error) {
	words, used := strings.Split(list, ","), map[string]bool{}
	for set := range strings.SplitSeq(Sets, ", ") {
		for _, w := range sets()[set] {
			selects := func(word string) bool {
				matched, _ := path.Match(word, w.Name) // A malformed pattern matches nothing.
				return matched || word == set || word == "all"
			}
			for _, word := range words {
				used[word] = used[word] || selects(word)
			}
			if slices.ContainsFunc(words, selects) {
				chosen = append(chosen, w)
			}
		}
	}
	for _, word := range words {
		if !used[word] {
			return nil, fmt.Errorf("%q names no world, and none of the sets %s", word, Sets)
		}
	}
	return chosen, nil
}

// Misses says which of a named world's targets and premises do not hold.
func Misses(ours, none Result) (misses []string) {
	for _, t := range ours.World.Targets {
		if report, met := t.Judge(ours, none); !met {
			misses = append(misses, report)
		}
	}
	for _, t := range ours.World.Premises {
		if report, met := t.Judge(none, none); !met {
			misses = append(misses, "with no proxy, "+report)
		}
	}
	return misses
}

func noneFail(more ...Target) []Target { return append([]Target{Users.Failing().is(0)}, more...) }

// levelWithNoProxy allows half a point, which is a review or two.
func levelWithNoProxy(more ...Target) []Target {
	return append([]Target{Users.Failing().level(0.5)}, more...)
}

func shortAllowTTL() Settings {
	return Settings{Webhook: []string{fmt.Sprintf("cache: {allowTTL: %v}", ShortAllowTTL)}}
}

func (w World) capped(calls int) World {
	w.Name, w.Story, w.Settings.MaxConcurrent = w.Name+"-cap", fmt.Sprintf("%s, with a cap of %d", w.Story, calls), calls
	w.Targets = slices.Concat(w.Targets, []Target{PeakCalls().atMost(float64(calls))})
	return w
}

// twice is one client that asks at the start, and again when the caches have forgotten it.
func twice(g Group) Stream { return Stream{Group: g, Count: 2, Pool: 1, To: 2 * pastCaches} }

func atOnce(n int) Stream { return Stream{Group: Users, Count: n} }

func steady(g Group, perSecond, forSeconds float64) Stream {
	return Stream{Group: g, Rate: perSecond, To: seconds(forSeconds)}
}

func (s Stream) random() Stream              { s.Random = true; return s }
func (s Stream) bad(look Look) Stream        { s.Bad, s.Look = true, look; return s }
func (s Stream) by(user string) Stream       { s.User = user; return s }
func (s Stream) over(paths int) Stream       { s.Paths = paths; return s }
func (s Stream) repeating(tokens int) Stream { s.Pool = tokens; return s }

func (s Stream) after(delay time.Duration) Stream {
	s.From, s.To = s.From+delay, s.To+delay
	return s
}

func (s Stream) trying(times int, pause time.Duration) Stream {
	s.Tries, s.Pause = times, pause
	return s
}

func replicasOf(n, workers int) []Replica { return slices.Repeat([]Replica{{Workers: workers}}, n) }
