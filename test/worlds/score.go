package worlds

import (
	"time"

	"github.com/breakwater/breakwater/test/internal/stats"
)

// Score sums up the good reviews of one result. Its times are in seconds.
type Score struct {
	Good        int `json:"good"`
	Served      int `json:"served"`
	Known       int `json:"known"`
	KnownServed int `json:"knownServed"`
	// Denied counts good tokens that got a denial, which kube-apiserver caches.
	Denied int `json:"denied"`
	Calls  int `json:"calls"`
	Peak   int `json:"peak"`
	// P90 is the wait to be served, and FailWait the median wait to be refused.
	P90      float64 `json:"p90"`
	FailWait float64 `json:"failWait"`
	// Recovery runs from the end of the trouble until a new user is served.
	Recovery float64 `json:"recovery"`
}

// Score counts each client's first try, from the world's Start on. In an outage it
// leaves out those with no allow to fall back on, which are meant to fail fast.
func (r Result) Score() Score {
	w := r.World
	s := Score{Calls: len(r.Calls), Peak: r.Peak, Recovery: aftermath.Seconds()}
	var waits, failWaits []float64
	for _, t := range r.Tries {
		if t.Bad || !t.First || t.At < w.Start {
			continue
		}
		known := t.Group == Regulars
		if t.Decision == Rejected && w.Kind == Token {
			s.Denied++
		}
		if w.Outage && !known && t.At < w.End {
			failWaits = append(failWaits, t.Took.Seconds())
			continue
		}
		s.Good++
		if known {
			s.Known++
		}
		if !t.Served() {
			failWaits = append(failWaits, t.Took.Seconds())
			continue
		}
		s.Served, waits = s.Served+1, append(waits, t.Took.Seconds())
		if known {
			s.KnownServed++
		} else if t.At >= w.End {
			s.Recovery = min(s.Recovery, (t.At + t.Took - w.End).Seconds())
		}
	}
	if waits != nil {
		s.P90 = stats.Percentile(waits, 90)
	}
	if failWaits != nil {
		s.FailWait = stats.Percentile(failWaits, 50)
	}
	return s
}

// Share is the percentage of good reviews that were served.
func (s Score) Share() float64 { return percent(s.Served, s.Good) }

// A difference within harmPoints, or of fewer than harmReviews, is put down to chance.
const (
	harmPoints  = 2
	harmReviews = 3
	// aftermath is how long a drawn load goes on after its fault.
	aftermath = 30 * time.Second
)

// Harms reports whether this is worse than no proxy's score.
func (s Score) Harms(none Score) bool {
	return s.Share() < none.Share()-harmPoints && s.Served <= none.Served-harmReviews
}

// Helps reports whether this is better than no proxy's score.
func (s Score) Helps(none Score) bool { return s.Share() > none.Share()+harmPoints }

// percent is 100 where there was nothing to fail.
func percent(part, whole int) float64 {
	if whole == 0 {
		return 100
	}
	return 100 * float64(part) / float64(whole)
}
