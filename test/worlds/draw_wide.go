package worlds

import (
	"fmt"
	"net/http"
	"slices"
	"time"
)

func widerTroubles() []trouble {
	return []trouble{
		{"replicas", func(w *drawing) { w.Faultless = true; w.replicate(Listed); w.keepBusy() }},
		{"unequal", (*drawing).unequal},
		{"balanced", (*drawing).balanced},
		{"sick", func(w *drawing) { w.oneSick(Listed) }},
		{"sick-hidden", func(w *drawing) { w.oneSick(OneAddress) }},
		{"single", (*drawing).singleWorker},
		{"quota", func(w *drawing) { w.quota(false) }},
		{"quota-after", func(w *drawing) { w.quota(true) }},
		{"expired", (*drawing).expired},
		{"repeats", (*drawing).repeats},
		{"paths", (*drawing).manyPaths},
		{"sick-path", (*drawing).sickPath},
		{"cold", (*drawing).coldStart},
		{"slow", (*drawing).slow},
	}
}

func (w *drawing) replicate(layout Layout) {
	w.Layout, w.Replicas = layout, slices.Repeat(w.Replicas, oneOf(w, 2, 3, 3, 5))
	w.HTTP2 = layout == OneAddress && w.Kind != Admission && w.IntN(2) == 0
}

// keepBusy raises a light load, within what is cheap to play.
func (w *drawing) keepBusy() { w.rate = max(w.rate, min(20, w.between(0.3, busiest)*w.capacity())) }

// balanced is not faultless over HTTP/2, whose one connection puts all the load on one replica.
func (w *drawing) balanced() {
	w.replicate(OneAddress)
	w.Faultless = !w.HTTP2
	w.keepBusy()
}

func (w *drawing) unequal() {
	w.Faultless = true
	w.replicate(Listed)
	for i := range w.Replicas[1:] {
		w.Replicas[i].Workers, w.Replicas[i].Slowness = oneOf(w, 0, 1, 2, 4, 13), w.between(0.5, min(4, 3/w.Median.Seconds()))
	}
	w.keepBusy()
}

// oneSick leaves the other replicas room for all the load.
func (w *drawing) oneSick(layout Layout) {
	w.replicate(layout)
	n := len(w.Replicas)
	w.rate = min(w.rate, busiest*w.capacity()*float64(n-1)/float64(n))
	type illness struct {
		Fault
		story string
	}
	share, factor, wait := w.between(0.2, 0.8), w.between(5, 50), w.lasting(5, 20)
	illnesses := []illness{
		{Fault{Wait: hang}, "hangs"},
		{Fault{Wait: hang, Share: share}, fmt.Sprintf("hangs on %.0f%% of calls", 100*share)},
		{Fault{Reply: http.StatusInternalServerError}, "answers 500"},
		{Fault{Reply: http.StatusServiceUnavailable}, "answers 503"},
		{Fault{Reply: Reset}, "resets connections"},
		{Fault{Reply: Down}, "is down"},
		{Fault{Slowness: factor}, fmt.Sprintf("is %.0f times as slow", factor)},
	}
	if w.Kind == Token {
		illnesses = append(illnesses, illness{Fault{Wait: wait, Reply: Deny}, fmt.Sprint("denies everyone after ", wait)})
	}
	ill := oneOf(w, illnesses...)
	ill.Replica = 1 + w.IntN(n)
	w.strike(ill.Fault)
	w.note(fmt.Sprint("replica ", ill.Replica, " ", ill.story))
}

func (w *drawing) singleWorker() {
	w.Replicas, w.Median = []Replica{{Workers: 1}}, w.lasting(0.03, 1)
	w.rate = w.capacity() / 2
	if w.IntN(3) == 0 {
		w.burst(int(w.between(10, 200)))
	} else {
		w.surge(w.between(1.5, 8))
	}
}

// quota is enough for the ordinary load, and not for what comes on top.
func (w *drawing) quota(retryAfter bool) {
	w.fitRate()
	perSecond := w.rate * w.between(1.5, 5)
	w.Quota = Quota{PerSecond: perSecond, Burst: 1 + int(perSecond*w.between(0.5, 3)), RetryAfter: retryAfter}
	w.note(fmt.Sprintf("a quota of %.1f/s and %d at once", perSecond, w.Quota.Burst))
	if w.IntN(2) == 0 {
		w.burst(int(min(500, perSecond*w.between(2, 20))))
	} else {
		w.surge(w.between(2, 6))
	}
}

// expired tokens take the webhook as long as good ones, and are there all along.
func (w *drawing) expired() {
	w.Faultless = true
	w.fitRate()
	share := w.between(0.3, 0.95)
	w.badTokens(Stream{To: w.End + aftermath, Rate: w.rate * share})
	w.rate *= 1 - share
}

// repeats is broken clients that keep sending the same tokens.
func (w *drawing) repeats() {
	clients := int(w.between(2, 60))
	fault := Fault{Group: Culprits, Wait: oneOf(w, hang, w.lasting(3, 30)), Reply: oneOf(w, Deny, http.StatusInternalServerError)}
	w.badTokens(Stream{From: w.Start, To: w.End, Rate: float64(clients) * w.between(0.1, 1), Pool: clients})
	w.Faults = append(w.Faults, fault)
	w.note(fmt.Sprintf("%d tokens repeat and take %v (denied: %t)", clients, fault.Wait, fault.Reply == Deny))
}

func (w *drawing) manyPaths() {
	w.Faultless, w.Kind, w.paths = true, Admission, int(w.between(2, 5000))
	w.note(fmt.Sprint(w.paths, " paths"))
}

// sickPath counts nothing on the sick path as good, since nothing there can be served.
func (w *drawing) sickPath() {
	w.Kind, w.paths = Admission, int(w.between(1, 30))
	fault, rate := oneOf(w, Fault{Wait: w.lasting(11, 40)}, Fault{Reply: http.StatusInternalServerError}), w.between(0.5, 20)
	fault.Group = Culprits
	w.strike(fault)
	w.Streams = append(w.Streams, Stream{Group: Culprits, Bad: true, From: w.Start, To: w.End, Rate: rate, Random: true, Paths: 1})
	w.note(fmt.Sprintf("%d paths, and one more that gets %.1f/s, waits %v and answers %d", w.paths, rate, fault.Wait, fault.Reply))
}

// coldStart has as many join as the webhook could serve in a few seconds.
func (w *drawing) coldStart() {
	w.Faultless, w.known = true, 0
	w.Start, w.End = 0, w.End-w.Start
	n, over := 1+int(min(500, w.capacity()*w.between(0.5, 4))), w.lasting(0.1, 10)
	w.Streams = append(w.Streams, Stream{Group: Users, To: over, Count: n, Random: true})
	w.note(fmt.Sprintf("%d join within %v of a cold start", n, over))
}

func (w *drawing) slow() {
	w.Faultless, w.Median, w.Sigma = true, w.lasting(2.5, 7), 0.05+0.25*w.Float64()
	w.rate = max(1, w.rate/2)
	w.End = max(w.End, w.Start+30*time.Second)
}
