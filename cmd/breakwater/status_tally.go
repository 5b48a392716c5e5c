package main

import "github.com/breakwater/breakwater/proxy"

// tally groups outcomes by what they say of the webhook and of us.
type tally struct {
	total uint64
	// answered is the webhook's own timely replies, less denials.
	answered uint64
	cached   uint64
	denied   uint64
	stale    uint64
	// failed is the webhook's doing, and shed is ours.
	failed    uint64
	shed      uint64
	malformed uint64
}

// tallyOf also counts each stale answer as the failure it stood in for.
func tallyOf(outcomes, staleCauses map[proxy.Outcome]uint64) tally {
	var t tally
	for outcome, n := range outcomes {
		t.total += n
		t.add(outcome, n)
	}
	for cause, n := range staleCauses {
		t.add(cause, n)
	}
	return t
}

func (t *tally) add(outcome proxy.Outcome, n uint64) {
	switch outcome {
	case proxy.OutcomeAllowed, proxy.OutcomeNoOpinion, proxy.OutcomeForwarded:
		t.answered += n
	case proxy.OutcomeCachedAllow, proxy.OutcomeCachedNoOpinion:
		t.cached += n
	case proxy.OutcomeDenied, proxy.OutcomeCachedDenial, proxy.OutcomeRefused:
		t.denied += n
	case proxy.OutcomeStaleAllow:
		t.stale += n
	case proxy.OutcomeDeadline, proxy.OutcomeCircuitOpen, proxy.OutcomeUpstreamError, proxy.OutcomeUnbelievedDenial:
		t.failed += n
	case proxy.OutcomeQueueFull, proxy.OutcomeQueueTimeout, proxy.OutcomeRateLimited, proxy.OutcomeAtCapacity:
		t.shed += n
	case proxy.OutcomeBadRequest, proxy.OutcomeBadMethod, proxy.OutcomeSlowBody, proxy.OutcomeTooLarge:
		t.malformed += n
	}
}

// traffic is a webhook's recent reviews, parted by who sent them.
type traffic struct {
	proxy.WebhookStatus
	all tally
	// known is tokens with a standing allow, and strangers is all other tokens.
	known, strangers tally
	// doubtful is the part of strangers in that flow.
	doubtful tally
	// otherKinds come from users who are already authenticated.
	otherKinds tally
}

func trafficOf(w proxy.WebhookStatus) traffic {
	t := traffic{WebhookStatus: w, all: tallyOf(w.Recent.Outcomes, w.Recent.StaleCauses), known: tallyOf(nil, w.Recent.StaleCauses)}
	for _, lane := range w.Lanes {
		into := &t.strangers
		if lane.Kind != proxy.KindTokenReview {
			into = &t.otherKinds
		} else if lane.Flow == proxy.FlowKnown {
			into = &t.known
		}
		if lane.Flow == proxy.FlowDoubtful {
			t.doubtful = tallyOf(lane.Outcomes, nil)
		}
		for outcome, n := range lane.Outcomes {
			into.total += n
			into.add(outcome, n)
		}
	}
	return t
}

// suffers is true when over a tenth of what needed the webhook did not get its answer.
func (t tally) suffers() bool { return t.failed*10 > t.answered+t.denied }
