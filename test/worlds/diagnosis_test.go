package worlds

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/breakwater/breakwater/proxy"
	"github.com/breakwater/breakwater/proxy/status"
)

var (
	diagnoseFrom  = flag.Uint64("diagnose-from", 0, "the first seed to diagnose")
	diagnoseCount = flag.Uint64("diagnose-count", 24, "how many drawn worlds to diagnose")
)

// causes are the diagnoses that send an operator the right way, by a drawn world's fault.
func causes(fault string) []status.Trouble {
	switch fault {
	case "burst", "overload", "single", "quota", "quota-after", "cold":
		return []status.Trouble{status.TroubleLimits}
	case "tail", "hangs", "errors", "pauses", "step", "outage", "sick-hidden":
		return []status.Trouble{status.TroubleWebhook}
	case "sick":
		return []status.Trouble{status.TroubleReplica}
	case "junk", "expired":
		return []status.Trouble{status.TroubleFlood}
	case "repeats":
		return []status.Trouble{status.TroubleSources, status.TroubleFlood}
	case "sick-path":
		return []status.Trouble{status.TroubleSources}
	default:
		return nil
	}
}

// hurt reports whether over two in a hundred good reviews, and at least three, failed
// in the minute before a moment.
func hurt(r Result, at time.Duration) bool {
	all, failed := 0, 0
	for _, try := range r.Tries {
		if end := try.At + try.Took; !try.Bad && end <= at && end > at-time.Minute {
			all++
			if !try.Served() {
				failed++
			}
		}
	}
	return failed >= 3 && 50*failed > all
}

// diagnose plays a world, and returns what status said each second.
func diagnose(t *testing.T, w World, settings Settings) (Result, []status.Diagnosis) {
	var said []status.Diagnosis
	result := Simulate(t, w, Contender{Settings: settings, Watch: func(_ time.Duration, p *proxy.Proxy) {
		said = append(said, p.Status()[0].Diagnosis)
	}})
	return result, said
}

// The diagnosis is read as the trouble ends. It is right if it names the fault, or
// says that all is well when nobody was hurt.
func TestDiagnosisOfDrawnWorlds(t *testing.T) {
	t.Parallel()
	var named, quiet, wrong uint64
	for seed := *diagnoseFrom; seed < *diagnoseFrom+*diagnoseCount; seed++ {
		w := Wide.World(seed)
		result, said := diagnose(t, w, Settings{})
		switch d := said[int(w.End.Seconds())-1]; {
		case slices.Contains(causes(w.Name), d.Trouble):
			named++
		case d.Trouble == status.TroubleNone && !hurt(result, w.End):
			quiet++
		default:
			wrong++
			t.Logf("seed %d, %s: %s\n\tgot %s: %s %s", seed, w.Name, w.Story, d.Trouble, d.Detail, d.Affected)
		}
	}
	t.Logf("of %d worlds: the fault is named in %d, all is rightly said to be well in %d, and %d are wrong", *diagnoseCount, named, quiet, wrong)
	if 4*wrong > *diagnoseCount {
		t.Error("over a quarter are wrong")
	}
}

// The diagnosis is right at every second, once the gate has had a few rounds of calls
// to see junk that looks like logins. An outage is not called a flood even before that.
func TestDiagnosisTellsAFloodFromAnOutage(t *testing.T) {
	t.Parallel()
	const settled = 6 * time.Second
	for _, w := range Incident() {
		want := status.TroubleFlood
		if w.Outage {
			want = status.TroubleWebhook
		}
		for _, limit := range []int{0, IncidentWorkers} {
			_, said := diagnose(t, w, Settings{MaxConcurrent: limit})
			for i, d := range said {
				at := time.Duration(i+1) * time.Second
				if at > w.Start+settled && at < w.End && d.Trouble != want || w.Outage && d.Trouble == status.TroubleFlood {
					t.Errorf("%s with a cap of %d, after %s: got %s (%s)", w.Name, limit, at, d.Trouble, d.Detail)
					break
				}
			}
		}
	}
}

func TestDiagnosisIsNotMisled(t *testing.T) {
	t.Parallel()
	nodes := func(n int) []Stream { return []Stream{atOnce(n).trying(25, time.Second)} }
	logins := steady(Users, 5, 30)
	for name, c := range map[string]struct {
		World
		want status.Trouble
	}{
		"a hung replica behind one address": {World{
			Settings: Settings{MaxConcurrent: 8}, Streams: []Stream{steady(Users, 20, 30)}, Faults: []Fault{{Share: 0.33, Wait: Forever}},
		}, status.TroubleWebhook},
		"a listed replica answers 500": {World{
			Replicas: replicasOf(3, 13), Layout: Listed, Streams: []Stream{steady(Users, 20, 30)}, Faults: []Fault{{Replica: 2, Reply: 500}},
		}, status.TroubleReplica},
		"nodes start faster than the cap allows": {World{Settings: Settings{MaxConcurrent: 2}, Streams: nodes(900)}, status.TroubleLimits},
		"nodes are denied until it is warm":      {World{Streams: nodes(40), Faults: []Fault{{To: 10 * time.Second, Reply: Deny}}}, status.TroubleWebhook},
		"nodes are all denied":                   {World{Streams: nodes(40), Faults: []Fault{{Reply: Deny}}}, status.TroubleDenials},
		"logins are suddenly all denied":         {World{Streams: []Stream{logins}, Faults: []Fault{{From: 20 * time.Second, Reply: Deny}}}, status.TroubleWebhook},
		"a bad token a second":                   {World{Streams: []Stream{logins, steady(Culprits, 1, 30).bad(Login)}}, status.TroubleNone},
		"two tokens always get a 500": {World{
			Streams: []Stream{logins, steady(Culprits, 2, 30).bad(Login).repeating(2)}, Faults: []Fault{{Group: Culprits, Reply: 500}},
		}, status.TroubleSources},
	} {
		c.Median = usual
		_, said := diagnose(t, c.World, Settings{})
		if d := said[min(len(said), 29)-1]; d.Trouble != c.want {
			t.Errorf("%s: got %s (%s), want %s", name, d.Trouble, d.Detail, c.want)
		}
	}
}

func TestForecastFollowsTheCap(t *testing.T) {
	t.Parallel()
	for limit, want := range map[int]status.Safety{1: status.Unsafe, 8: status.Safe} {
		w := World{Median: time.Second, Streams: []Stream{steady(Users, 2, 620)}}
		_, said := diagnose(t, w, Settings{Observe: true, MaxConcurrent: limit})
		if got := said[len(said)-1].Enforcing; got.Safety != want {
			t.Errorf("with a cap of %d: got %+v", limit, got)
		}
	}
}
