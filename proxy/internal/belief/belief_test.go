package belief

import "testing"

func TestDecide(t *testing.T) {
	for name, tc := range map[string]struct {
		Evidence
		want Decision
	}{
		"a stranger, in time":               {Evidence{}, Believe},
		"a stranger, late":                  {Evidence{Late: true}, Remember},
		"a stranger needs no canary":        {Evidence{Canary: CanaryUnasked}, Believe},
		"known, in time":                    {Evidence{Standing: true, Stale: true}, Believe},
		"known, with a canary":              {Evidence{Standing: true, Canary: CanaryUnasked}, AskCanary},
		"the canary passes":                 {Evidence{Standing: true, Canary: CanaryPasses}, Believe},
		"the canary passes, denied late":    {Evidence{Standing: true, Late: true, Canary: CanaryPasses}, Believe},
		"the canary fails":                  {Evidence{Standing: true, Stale: true, Canary: CanaryFails}, Doubt},
		"the canary fails, nothing stale":   {Evidence{Standing: true, Canary: CanaryFails}, Doubt},
		"in time, as the canary recovers":   {Evidence{Standing: true, Stale: true, Canary: CanaryRecovered}, Believe},
		"late, from an outage just ended":   {Evidence{Standing: true, Stale: true, Late: true, Canary: CanaryRecovered}, Doubt},
		"the same, with nothing stale":      {Evidence{Standing: true, Late: true, Canary: CanaryRecovered}, Remember},
		"late, with no canary":              {Evidence{Standing: true, Late: true}, AskWitness},
		"late, as in an outage":             {Evidence{Standing: true, Stale: true, Late: true, Finding: Unproven}, Doubt},
		"an outage that outlasts staleFor":  {Evidence{Standing: true, Late: true, Finding: Unproven}, Doubt},
		"late, singled out":                 {Evidence{Standing: true, Stale: true, Late: true, Finding: SingledOut}, Doubt},
		"singled out, with nothing stale":   {Evidence{Standing: true, Late: true, Finding: SingledOut}, Remember},
		"late, and confirmed by its repeat": {Evidence{Standing: true, Stale: true, Late: true, Finding: Confirmed}, Believe},
	} {
		if got := Decide(tc.Evidence); got != tc.want {
			t.Errorf("%s: got %d, want %d", name, got, tc.want)
		}
	}
}
