package worlds

import "fmt"

// Tally sums one contender's scores over many worlds. Each world weighs the same.
type Tally struct {
	Worlds, Harmed, Helped int
	// HarmedFaultless counts the harmed worlds that had no fault.
	HarmedFaultless int
	// Worst is the largest loss to no proxy, in points.
	Worst float64

	ours, none  Score
	share, gain float64
	calls       float64
}

// Add counts one world.
func (t *Tally) Add(w World, ours, none Score) {
	t.Worlds++
	if ours.Harms(none) {
		t.Harmed++
		if w.Faultless {
			t.HarmedFaultless++
		}
	}
	if ours.Helps(none) {
		t.Helped++
	}
	t.Worst = max(t.Worst, none.Share()-ours.Share())
	t.share += ours.Share()
	t.gain += ours.Share() - none.Share()
	t.calls += float64(ours.Calls) / float64(max(1, none.Calls))
	t.ours.add(ours)
	t.none.add(none)
}

func (s *Score) add(more Score) {
	s.Known += more.Known
	s.KnownServed += more.KnownServed
	s.Denied += more.Denied
	s.Peak += more.Peak
	s.P90 += more.P90
	s.FailWait += more.FailWait
	s.Recovery += more.Recovery
}

// Columns heads the lines that Row makes.
const Columns = " served   known harmed helped  worst  calls    p90 failWait recovery   peak denied"

// Row gives the counts, and the means of the rest.
func (t Tally) Row() string {
	n, s := float64(t.Worlds), t.ours
	return fmt.Sprintf("%6.1f%% %6.2f%% %6d %6d %6.0f %6.2f %6.2f %8.1f %8.1f %6.0f %6d", t.share/n, percent(s.KnownServed, s.Known),
		t.Harmed, t.Helped, t.Worst, t.calls/n, s.P90/n, s.FailWait/n, s.Recovery/n, float64(s.Peak)/n, s.Denied)
}

// Standing is how a contender compares with no proxy, or a bound on that.
type Standing struct {
	// Harmed is a percentage of the worlds, and Known of the known users' reviews.
	Harmed, Known float64
	// Gain is in points of good reviews served.
	Gain                    float64
	HarmedFaultless, Denied int
	// These are shares of no proxy's.
	Peak, FailWait, Recovery float64
}

// Promised is what Breakwater is held to, over some hundreds of worlds.
func Promised() Standing {
	return Standing{Harmed: 7, Gain: 5, Known: 99.9, Peak: 0.3, FailWait: 0.7, Recovery: 0.6}
}

// Standing compares the sums.
func (t Tally) Standing() Standing {
	ratio := func(ours, none float64) float64 {
		if ours == 0 {
			return 0
		}
		return ours / none
	}
	return Standing{
		Harmed: percent(t.Harmed, t.Worlds), HarmedFaultless: t.HarmedFaultless, Gain: t.gain / float64(t.Worlds),
		Known: percent(t.ours.KnownServed, t.ours.Known), Denied: t.ours.Denied,
		Peak:     ratio(float64(t.ours.Peak), float64(t.none.Peak)),
		FailWait: ratio(t.ours.FailWait, t.none.FailWait), Recovery: ratio(t.ours.Recovery, t.none.Recovery),
	}
}

func (s Standing) String() string {
	return fmt.Sprintf("harms %.1f%% (%d with no fault); serves %+.1f points, known %.2f%%; to no proxy: peak %.2f, failWait %.2f, recovery %.2f; %d false denials",
		s.Harmed, s.HarmedFaultless, s.Gain, s.Known, s.Peak, s.FailWait, s.Recovery, s.Denied)
}

// Misses says which bounds are not met.
func (s Standing) Misses(bound Standing) (misses []string) {
	check := func(name string, got float64, met bool, want float64) {
		if !met {
			misses = append(misses, fmt.Sprintf("%s is %.4g, and the bound is %.4g", name, got, want))
		}
	}
	atMost := func(name string, got, want float64) { check(name, got, got <= want, want) }
	atLeast := func(name string, got, want float64) { check(name, got, got >= want, want) }
	atMost("the percentage of worlds harmed", s.Harmed, bound.Harmed)
	atMost("the number harmed that have no fault", float64(s.HarmedFaultless), float64(bound.HarmedFaultless))
	atLeast("the gain in points", s.Gain, bound.Gain)
	atLeast("the percentage of known users served", s.Known, bound.Known)
	atMost("the number of good tokens denied", float64(s.Denied), float64(bound.Denied))
	atMost("the ratio of peak calls", s.Peak, bound.Peak)
	atMost("the ratio of the wait to fail", s.FailWait, bound.FailWait)
	atMost("the ratio of recovery", s.Recovery, bound.Recovery)
	return misses
}
