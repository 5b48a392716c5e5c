package main

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/contender"
)

func TestReviewIsJSONOfTheStatedSize(t *testing.T) {
	r := newReview()
	r.set(token{good: true, number: 42})
	var parsed struct{ Spec struct{ Token string } }
	if err := json.Unmarshal(r, &parsed); err != nil || len(r) != reviewSize {
		t.Fatalf("%d bytes, %v: %s", len(r), err, r)
	}
	if !strings.HasSuffix(parsed.Spec.Token, "G000000000042") {
		t.Errorf("the token does not end with its identity: %s", parsed.Spec.Token)
	}
}

func TestOnlyTheRightVerdictCounts(t *testing.T) {
	const allowed, denied = `{"authenticated":true,"user":{"username":"G000000000001"}}`, `{"authenticated":false}`
	for name, c := range map[string]struct {
		token  token
		status int
		reply  string
		right  bool
	}{
		"allow":               {token{true, 1}, http.StatusOK, allowed, true},
		"denial":              {token{false, 1}, http.StatusOK, denied, true},
		"another's allow":     {token{true, 2}, http.StatusOK, allowed, false},
		"a good token denied": {token{true, 1}, http.StatusOK, denied, false},
		"a bad token allowed": {token{false, 1}, http.StatusOK, allowed, false},
		"shed":                {token{false, 1}, http.StatusServiceUnavailable, denied, false},
	} {
		if err := c.token.check(c.status, []byte(c.reply)); (err == nil) != c.right {
			t.Errorf("%s: check gave %v", name, err)
		}
	}
}

func TestRatioTargetIsJudgedWithinRounds(t *testing.T) {
	r := newRow("CPU")
	r.figures[contender.Breakwater] = []float64{12, 60, 24}
	if got := r.withRatioTarget(1.25).verdict(); !strings.HasSuffix(got, "not measured") {
		t.Errorf("with no nginx: %s", got)
	}
	r.figures[contender.Nginx] = []float64{10, 50, 10}
	for bound, want := range map[float64]string{1.25: ": met", 1: ": MISSED"} {
		if got := r.withRatioTarget(bound).verdict(); !strings.HasSuffix(got, want) {
			t.Errorf("got %q, want it to end %q", got, want)
		}
	}
}
