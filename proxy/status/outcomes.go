package status

import "github.com/breakwater/breakwater/proxy/internal/telemetry/event"

// Outcomes counts reviews by how they ended.
type Outcomes map[event.Outcome]uint64

// Summary groups outcomes by what they say of the webhook and of Breakwater.
type Summary struct {
	// Passed is the webhook's own answers, less denials.
	Passed, Cached, Denied, Stale uint64
	// Failed is the webhook's doing, or outlasted its caller. Shed is ours.
	Failed, Shed     uint64
	Malformed, Total uint64
}

// Summary adds the outcomes up.
func (o Outcomes) Summary() (s Summary) {
	for outcome, n := range o {
		s.Total += n
		switch outcome {
		case event.Allowed, event.NoOpinion, event.Forwarded:
			s.Passed += n
		case event.CachedAllow, event.CachedNoOpinion:
			s.Cached += n
		case event.Denied, event.CachedDenial, event.Refused:
			s.Denied += n
		case event.StaleAllow:
			s.Stale += n
		case event.BadRequest, event.BadMethod, event.SlowBody, event.TooLarge:
			s.Malformed += n
		default:
			if outcome.Failed() || outcome == event.CallerLeft {
				s.Failed += n
			} else if outcome.Shed() {
				s.Shed += n
			}
		}
	}
	return s
}
