package model

import (
	"flag"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var (
	firstSeed = flag.Uint64("model.first", 1, "the first seed")
	seedCount = flag.Uint64("model.seeds", 15, "how many seeds to play")
	shorten   = flag.Bool("model.shorten", true, "drop the steps that a failure does not need")
)

const stepsPerSeed = 100

func TestModel(t *testing.T) {
	var taken, seeds, steps, replies atomic.Uint64
	t.Cleanup(func() {
		t.Logf("played %d steps from %d seeds, and judged %d replies", steps.Load(), seeds.Load(), replies.Load())
	})
	for range runtime.GOMAXPROCS(0) {
		t.Run("worker", func(t *testing.T) {
			t.Parallel()
			for n := taken.Add(1); n <= *seedCount; n = taken.Add(1) {
				w := play(t, *firstSeed+n-1, allSteps())
				seeds.Add(1)
				steps.Add(uint64(len(w.played)))
				replies.Add(w.replies)
				if w.broken != "" {
					report(t, w)
				}
			}
		})
	}
}

func report(t *testing.T, w *world) {
	if *shorten {
		w = shortest(t, w)
	}
	t.Errorf("seed %d broke the promise that %s:\n%s", w.seed, w.broken, strings.Join(w.trace, "\n"))
}

// No seed fixes Go's scheduler, so goroutines that race within one instant give a seed a
// second history. Anything else that is not seeded makes every run differ.
func TestASeedRepeats(t *testing.T) {
	for seed := uint64(1); seed <= 3; seed++ {
		const mostRuns = 8
		traces, runs := map[string]bool{}, 0
		for ; len(traces) == runs && runs < mostRuns; runs++ {
			trace := play(t, seed, allSteps()[:stepsPerSeed/3]).trace
			traces[strings.Join(slices.Sorted(slices.Values(trace)), "\n")] = true
		}
		if len(traces) == mostRuns {
			t.Errorf("seed %d gave %d different histories", seed, mostRuns)
		}
	}
}

// world is one history. Whoever acts holds mu, except while inside Breakwater.
type world struct {
	t    *testing.T
	seed uint64
	mu   sync.Mutex
	// rand belongs to the step being played, so leaving one out does not change the others.
	rand   *rand.Rand
	played []int
	twists []step
	// lead is the instance that the story under way is about, or nil.
	lead *instance

	instances []*instance
	tokens    []*token
	// asked are the questions so far, with repeats, and spelt finds one by how it is sent.
	asked []question
	spelt map[spelling]question
	webhook
	network
	oracle
}

func allSteps() (steps []int) {
	for n := range stepsPerSeed {
		steps = append(steps, n)
	}
	return steps
}

// play stops at the first broken promise.
func play(t *testing.T, seed uint64, steps []int) (w *world) {
	synctest.Test(t, func(t *testing.T) {
		w = &world{t: t, seed: seed, rand: rand.New(rand.NewPCG(seed, stepsPerSeed)), spelt: map[spelling]question{}}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.began = time.Now()
		w.tokens = w.issueTokens()
		w.asked = []question{loginOf(w.tokens[0])}
		defer w.startWebhook()()
		w.network = network{replaying: w.oneIn(3), recorded: map[route][]byte{}}
		w.startInstances()
		w.twists = w.drawTwists()
		deck := w.deck()
		for i := 0; i < len(steps) && w.broken == ""; i++ {
			w.rand, w.played = rand.New(rand.NewPCG(seed, uint64(steps[i]))), steps[:i+1]
			w.pass(w.upTo(time.Millisecond))
			pick(w, deck...)(w)
		}
		w.pass(upstreamTimeout)
		for _, in := range w.instances {
			w.stop(in, false)
		}
	})
	return w
}

// shortest leaves out ever smaller runs of steps, for as long as the same promise breaks.
func shortest(t *testing.T, w *world) *world {
	for size := len(w.played) / 2; size > 0; size /= 2 {
		for at := 0; at+size <= len(w.played); {
			if shorter := play(t, w.seed, slices.Concat(w.played[:at], w.played[at+size:])); shorter.broken == w.broken {
				w = shorter
			} else {
				at += size
			}
		}
	}
	return w
}

// enter runs something inside Breakwater, and all that it sets off within this instant.
func (w *world) enter(do func()) {
	w.mu.Unlock()
	defer w.mu.Lock()
	do()
	synctest.Wait()
}

func (w *world) pass(d time.Duration) { w.enter(func() { time.Sleep(d) }) }

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) must(err error) {
	if err != nil {
		w.t.Fatalf("seed %d: %v", w.seed, err)
	}
}

func pick[T any](w *world, choices ...T) T { return choices[w.rand.IntN(len(choices))] }

func (w *world) oneIn(n int) bool { return w.rand.IntN(n) == 0 }

// upTo is fine-grained, so that unrelated events all but never share an instant.
func (w *world) upTo(limit time.Duration) time.Duration { return between(w.rand, 1, limit) }

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}
