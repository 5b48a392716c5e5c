package soak

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/score"
)

func TestOnlyLastingGrowthFails(t *testing.T) {
	for i, g := range gauges() {
		for name, c := range map[string]struct {
			allowances []float64
			fails      bool
		}{
			"warm-up": {[]float64{1, 5, 8, 9, 9, 9, 9, 9, 9}, false},
			"spike":   {[]float64{9, 9, 9, 9, 9, 9, 9, 9, 20}, false},
			"leak":    {[]float64{9, 9.5, 10, 10.5, 11, 11.5, 12, 12.5, 13}, true},
		} {
			samples := make([]sample, len(c.allowances))
			for round, n := range c.allowances {
				samples[round].values[i] = n * g.allowance
			}
			var s score.Scenario
			recordGrowth(&s, samples)
			if err := s.Misses(); (err != nil) != c.fails {
				t.Errorf("%s of %s: got %v", name, g.name, err)
			}
		}
	}
}

func TestATokenIsFoundInEveryPlace(t *testing.T) {
	for _, where := range places() {
		s := search{found: new(findings)}
		s.scan(where, []byte("nothing secret"))
		if err := s.found.err(); err != nil {
			t.Error(err)
		}
		s.scan(where, []byte("denied "+goodPrefix+"alice"))
		if err := s.found.err(); err == nil || !strings.Contains(err.Error(), string(where)) {
			t.Errorf("a token in the %s gave %v", where, err)
		}
	}
}

func TestARunThatDidNothingFails(t *testing.T) {
	var searched, covered score.Scenario
	new(search).record(&searched)
	recordCoverage(&covered, nil, nil)
	if searched.Misses() == nil {
		t.Error("an empty search passed")
	}
	if covered.Misses() == nil {
		t.Error("a run with no reviews passed")
	}
}

func TestWrongRepliesFail(t *testing.T) {
	alice := harness.Response{
		Code: http.StatusOK, Outcome: "allowed",
		Body: []byte(`{"status":{"authenticated":true,"user":{"username":"alice"}}}`),
	}
	if problem := (request{user: "alice"}).judge(alice); problem != "" {
		t.Error(problem)
	}
	late := alice
	late.Took = time.Minute
	for name, problem := range map[string]string{
		"another user":    request{user: "bob"}.judge(alice),
		"invented allow":  request{}.judge(alice),
		"other verdict":   request{user: "alice", verdict: `"allowed":false`}.judge(alice),
		"invented denial": request{verdict: `"allowed":true`}.judge(harness.Response{Code: http.StatusOK, Outcome: "denied", Body: []byte(`{"denied":true}`)}),
		"late":            request{user: "alice"}.judge(late),
		"internal error":  request{}.judge(harness.Response{Code: http.StatusServiceUnavailable, Outcome: "internal_error"}),
	} {
		if problem == "" {
			t.Errorf("%s passed", name)
		}
	}
}
