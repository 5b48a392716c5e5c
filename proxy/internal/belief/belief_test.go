package belief

import "testing"

func TestWeigh(t *testing.T) {
	for name, tc := range map[string]struct {
		Denial
		refused bool
		want    Decision
	}{
		"a stranger, in time":                {Denial{}, false, Believe},
		"a stranger, late":                   {Denial{Late: true}, true, Remember},
		"in time":                            {Denial{Standing: true}, false, Believe},
		"in time, the canary fails":          {Denial{Standing: true, Canary: CanaryFails}, true, Doubt},
		"in time, the canary is slow":        {Denial{Standing: true, Canary: CanaryUnsure}, false, Believe},
		"in time, beside a newer allow":      {Denial{Standing: true, Overtaken: true}, false, Believe},
		"late, once":                         {Denial{Standing: true, Late: true}, false, Doubt},
		"late, and refused":                  {Denial{Standing: true, Late: true}, true, Believe},
		"late, the canary passes":            {Denial{Standing: true, Late: true, Canary: CanaryPasses}, false, Believe},
		"late, beside a newer allow":         {Denial{Standing: true, Late: true, Overtaken: true, Canary: CanaryPasses}, true, Doubt},
		"late, the canary is slow":           {Denial{Standing: true, Stale: true, Late: true, Canary: CanaryUnsure}, false, Doubt},
		"the same, with no stale allow left": {Denial{Standing: true, Late: true, Canary: CanaryUnsure}, false, Remember},
	} {
		if got, err := Weigh(tc.Denial, func() bool { return tc.refused }); got != tc.want || (err == nil) != (got == Believe) {
			t.Errorf("%s: got %d and %v, want %d", name, got, err, tc.want)
		}
	}
}
