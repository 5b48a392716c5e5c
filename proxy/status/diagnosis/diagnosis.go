// Package diagnosis reads a webhook's last minute, and says where the trouble is.
//
// It rests on one division. A review is good if it is not for a token, or if a token
// of its family has passed before. The webhook is judged by the good ones, since junk
// may be denied or left to hang by a healthy webhook. Junk is judged by its number.
//
// Causes are blamed before their effects. A slow webhook and a flood both fill the
// queue, so the limits are at fault only when neither is.
//
// A diagnosis is served on the open admin address, so it never names a caller.
package diagnosis

import (
	"fmt"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/status"
)

// handful is how many of anything it takes to be more than chance.
const handful = 5

// Judge returns the diagnosis of a webhook.
func Judge(s *stats.Snapshot) status.Diagnosis {
	t := trafficOf(s)
	d := t.judge()
	if s.Observing() {
		d.Enforcing = t.forecast()
	} else {
		d.Affected = t.affected()
	}
	return d
}

// judge asks each rule in turn. One that does not apply returns nil.
func (t *traffic) judge() status.Diagnosis {
	for _, rule := range []func() *status.Diagnosis{t.replica, t.outage, t.denials, t.flood, t.fewSources, t.quota, t.errors, t.delays, t.faults} {
		if d := rule(); d != nil {
			return *d
		}
	}
	switch {
	case t.all.Total() == 0 && t.Gate.InUse == 0:
		return *say(status.TroubleIdle, "If there should be some, run breakwater doctor.", "No review arrived in %s.", t.window())
	case t.Observing():
		return *say(status.TroubleNone, "", "%s in %s, only observed: nothing is protected yet.", count(t.all.Total(), "review"), t.window())
	default:
		return *say(status.TroubleNone, "", "%s in %s; %d failed.", count(t.all.Total(), "review"), t.window(), t.all.Failed+t.all.Shed)
	}
}

func say(what status.Trouble, next, format string, args ...any) *status.Diagnosis {
	return &status.Diagnosis{Trouble: what, Headline: what.Headline(), Detail: fmt.Sprintf(format, args...), Next: next}
}

func count[N int | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
