package worlds

import (
	"cmp"
	"fmt"
	"net/http"
	"time"
)

// hang outlasts every caller, and then gives its worker back.
const hang = 90 * time.Second

func tenTroubles() []trouble {
	return []trouble{
		{"none", func(w *drawing) { w.Faultless = true }},
		{"burst", func(w *drawing) { w.burst(int(w.between(50, 1000))) }},
		{"tail", func(w *drawing) { w.delay(w.between(0.01, 0.2), w.lasting(4, 20)) }},
		{"hangs", func(w *drawing) { w.delay(w.between(0.005, 0.3), hang) }},
		{"errors", (*drawing).errors},
		{"pauses", (*drawing).pauses},
		{"step", (*drawing).step},
		{"overload", (*drawing).overload},
		{"outage", (*drawing).outage},
		{"junk", (*drawing).junk},
	}
}

// strike adds a fault that lasts from Start to End.
func (w *drawing) strike(f Fault) {
	f.From, f.To = w.Start, w.End
	w.Faults = append(w.Faults, f)
}

func (w *drawing) burst(n int) {
	w.Streams = append(w.Streams, Stream{Group: Users, From: w.Start, To: w.Start + 100*time.Millisecond, Count: n, Random: true})
	w.note(fmt.Sprint(n, " at once"))
}

func (w *drawing) delay(share float64, by time.Duration) {
	w.strike(Fault{Share: share, Wait: by})
	w.note(fmt.Sprintf("%.1f%% of calls take %v longer", 100*share, by))
}

func (w *drawing) errors() {
	share := w.between(0.01, 0.5)
	w.strike(Fault{Share: share, Wait: w.Median / 2, Reply: http.StatusInternalServerError})
	w.note(fmt.Sprintf("%.1f%% of calls get a 500", 100*share))
}

func (w *drawing) pauses() {
	const every = 15 * time.Second
	pause := w.lasting(1, 6)
	for at := w.Start; at < w.End; at += every {
		w.Faults = append(w.Faults, Fault{From: at, To: at + pause, Pause: true})
	}
	w.note(fmt.Sprintf("a pause of %v every %v", pause, every))
}

// step keeps the median within 8 s, under every caller's time-out.
func (w *drawing) step() {
	factor := min(w.between(3, 30), 8/w.Median.Seconds())
	w.strike(Fault{Slowness: factor})
	w.note(fmt.Sprintf("%.1f times as slow", factor))
}

// overload slows the webhook until it carries at most 40 a second, which keeps the world cheap.
func (w *drawing) overload() {
	workers := 0
	for i := range w.Replicas {
		w.Replicas[i].Workers = cmp.Or(w.Replicas[i].Workers, 8)
		workers += w.Replicas[i].Workers
	}
	w.Median = max(w.Median, time.Duration(workers)*25*time.Millisecond)
	w.rate = w.capacity() / 2
	w.surge(w.between(2.5, 6))
}

func (w *drawing) surge(factor float64) {
	w.Streams = append(w.Streams, Stream{Group: Users, From: w.Start, To: w.End, Rate: w.rate * (factor - 1), Random: true})
	w.note(fmt.Sprintf("%.1f times the load", factor))
}

func (w *drawing) outage() {
	fault, ending := Fault{Wait: w.lasting(5, 40), Reply: http.StatusInternalServerError}, "a 500"
	if w.Kind == Token && w.IntN(2) == 0 {
		fault.Reply, ending = Deny, "a denial"
	}
	w.Outage = true
	w.strike(fault)
	w.note(fmt.Sprintf("every call gets %s after %v", ending, fault.Wait))
}

func (w *drawing) junk() {
	rate, cost := w.between(5, 50), w.lasting(0.2, 12)
	w.badTokens(Stream{From: w.Start, To: w.End, Rate: rate})
	w.Faults = append(w.Faults, Fault{Group: Culprits, Wait: cost, Reply: Deny})
	w.note(fmt.Sprintf("each denied after %v", cost))
}

func (w *drawing) badTokens(s Stream) {
	w.Kind = Token
	s.Group, s.Bad, s.Random, s.Look = Culprits, true, true, oneOf(w, Login, Junk)
	w.Streams = append(w.Streams, s)
	look := "unlike"
	if s.Look == Login {
		look = "like"
	}
	w.note(fmt.Sprintf("%.1f bad tokens a second that look %s logins", s.Rate, look))
}
