package worlds

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// Draw is a set of faults that seeds take in turn.
type Draw string

const (
	// Ten has ten faults of a webhook with one replica.
	Ten Draw = "ten"
	// Wide adds more faults, and gives those ten several replicas at times.
	Wide Draw = "wide"
)

const (
	// warmUp is long enough for every known token to have been seen.
	warmUp = 40 * time.Second
	// regularsEvery is how often kube-apiserver asks again about a token in use.
	regularsEvery = 30 * time.Second
	// busiest is the most of a webhook's capacity that its ordinary load takes.
	busiest = 0.6
	// manyWorkers stands for any number, when a load is sized.
	manyWorkers = 200
)

// trouble is one fault of a draw. It changes a healthy world, and tells how.
type trouble struct {
	name  string
	apply func(*drawing)
}

func (d Draw) troubles() []trouble {
	if d == Wide {
		return slices.Concat(tenTroubles(), widerTroubles())
	}
	return tenTroubles()
}

// Faults names the draw's faults.
func (d Draw) Faults() (names []string) {
	for _, t := range d.troubles() {
		names = append(names, t.name)
	}
	return names
}

// drawing is a world in the making. Its ordinary load is added last.
type drawing struct {
	World
	*rand.Rand
	// rate is good reviews a second, and known the share of them from regulars.
	rate, known float64
	// paths is how many admission paths the ordinary load uses.
	paths int
	notes []string
}

// World draws the world of a seed.
func (d Draw) World(seed uint64) World {
	troubles := d.troubles()
	turn := int(seed % uint64(len(troubles)))
	w := &drawing{World: World{Name: troubles[turn].name, Seed: seed, Start: warmUp}, Rand: rand.New(rand.NewPCG(seed, uint64(len(troubles))))}
	w.Kind = oneOf(w, Token, Token, Token, Access, Admission)
	w.Replicas = []Replica{{Workers: oneOf(w, 0, 0, 0, 0, 2, 4, 13, 13, 32, 64), Threaded: w.IntN(4) == 0}}
	w.Median, w.Sigma = w.lasting(0.01, 2.5), 0.1+w.Float64()
	w.rate, w.known = w.between(1, 50), oneOf(w, 0, 0.5, 0.9)
	w.End = w.Start + w.lasting(15, 60)
	if d == Wide && turn < len(tenTroubles()) && w.IntN(3) == 0 {
		w.replicate(oneOf(w, Listed, OneAddress))
	}
	troubles[turn].apply(w)
	w.Leaves = min(w.CallTimeout(), oneOf(w, 10*time.Second, 30*time.Second))
	w.addLoad()
	w.Story = w.describe()
	return w.World
}

func oneOf[T any](w *drawing, choices ...T) T { return choices[w.IntN(len(choices))] }

// between is uniform in the logarithm, so that each order of magnitude is as likely.
func (w *drawing) between(low, high float64) float64 { return low * math.Pow(high/low, w.Float64()) }

func (w *drawing) lasting(low, high float64) time.Duration {
	return seconds(w.between(low, high)).Round(time.Millisecond)
}

func (w *drawing) note(story string) { w.notes = append(w.notes, story) }

// capacity is the reviews a second that the healthy webhook can answer.
func (w *drawing) capacity() (perSecond float64) {
	mean := w.Median.Seconds() * math.Exp(w.Sigma*w.Sigma/2)
	for _, r := range w.Replicas {
		perSecond += float64(cmp.Or(r.Workers, manyWorkers)) / (mean * cmp.Or(r.Slowness, 1))
	}
	return perSecond
}

func (w *drawing) fitRate() { w.rate = min(w.rate, busiest*w.capacity()) }

func (w *drawing) addLoad() {
	w.fitRate()
	if w.Kind != Token {
		w.known = 0
	}
	until := w.End + aftermath
	w.Streams = append(w.Streams, Stream{Group: Users, To: until, Rate: w.rate * (1 - w.known), Random: true, Paths: w.paths})
	if pool := int(w.rate * w.known * regularsEvery.Seconds()); pool > 0 {
		w.Streams = append(w.Streams, Stream{Group: Regulars, To: until, Rate: float64(pool) / regularsEvery.Seconds(), Pool: pool, Random: true})
	}
}

func (w *drawing) describe() string {
	var replicas []string
	for _, r := range w.Replicas {
		text := fmt.Sprint(r.Workers, " workers")
		if r.Workers == 0 {
			text = "unlimited"
		} else if r.Threaded {
			text = fmt.Sprint(r.Workers, " cores")
		}
		if r.Slowness != 0 {
			text += fmt.Sprintf(" x%.1f", r.Slowness)
		}
		replicas = append(replicas, text)
	}
	layout := ""
	switch {
	case w.Layout == Listed:
		layout = " listed"
	case w.HTTP2:
		layout = " at one HTTP/2 address"
	case len(replicas) > 1:
		layout = " at one address"
	}
	return fmt.Sprintf("%s, for %.0fs; %s, [%s]%s, median %v, sigma %.1f; %.1f/s (%.0f%% busy), %.0f%% known, users leave at %v",
		cmp.Or(strings.Join(w.notes, ", "), "healthy"), (w.End - w.Start).Seconds(), w.Kind, strings.Join(replicas, ", "), layout,
		w.Median.Round(time.Millisecond), w.Sigma, w.rate, 100*w.rate/w.capacity(), 100*w.known, w.Leaves)
}
