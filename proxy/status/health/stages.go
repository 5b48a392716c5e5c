package health

import "github.com/breakwater/breakwater/proxy/upstream"

const unreachable = "Unreachable"

func stageType(stage upstream.Stage) Type {
	return [...]Type{Resolves, Connects, Handshakes, Answers}[stage]
}

// Reached records that every stage up to and including last has passed.
func (t *Tracker) Reached(last upstream.Stage) {
	passes := [...][2]string{
		{"Resolved", "the webhook's address is known"},
		{"Connected", "the webhook accepts connections"},
		{"Completed", "the TLS handshake succeeds"},
		{"Answered", "the webhook answers reviews in time"},
	}
	for stage := upstream.DNS; stage <= last; stage++ {
		t.Pass(stageType(stage), passes[stage][0], passes[stage][1])
	}
}

// Reconnected records a check that passed without sending a review. It proves
// nothing of answers, except that their last failure no longer applies.
func (t *Tracker) Reconnected(last upstream.Stage) {
	t.Reached(last)
	for _, c := range t.Conditions() {
		if c.Type == Answers && c.Reason == unreachable {
			t.Forget(Answers, "NoTraffic", "the webhook is reachable again, and has had no review since")
		}
	}
}

// Failed records a failure at one stage, and so a pass of those before it.
func (t *Tracker) Failed(err *upstream.Error) {
	if err.Rejected != nil {
		t.SawCertificate(err.Rejected)
	}
	if err.Stage > upstream.DNS {
		t.Reached(err.Stage - 1)
	}
	t.Fail(stageType(err.Stage), err.Reason, err.Message)
	if err.Stage == upstream.Review {
		return
	}
	for stage := err.Stage + 1; stage < upstream.Review; stage++ {
		t.Forget(stageType(stage), unreachable, "an earlier stage fails")
	}
	t.Fail(Answers, unreachable, err.Message)
}
