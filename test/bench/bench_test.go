package main

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/worlds"
)

func TestReviewIsJSONOfTheStatedSize(t *testing.T) {
	review := token{good: true, number: 42}.review()
	var parsed struct{ Spec struct{ Token string } }
	if err := json.Unmarshal(review, &parsed); err != nil || len(review) != reviewSize {
		t.Fatalf("%d bytes, %v: %s", len(review), err, review)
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
		body   string
		right  bool
	}{
		"allow":               {token{true, 1}, http.StatusOK, allowed, true},
		"denial":              {token{false, 1}, http.StatusOK, denied, true},
		"another's allow":     {token{true, 2}, http.StatusOK, allowed, false},
		"a good token denied": {token{true, 1}, http.StatusOK, denied, false},
		"a bad token allowed": {token{false, 1}, http.StatusOK, allowed, false},
		"shed":                {token{false, 1}, http.StatusServiceUnavailable, denied, false},
	} {
		if err := c.token.check(reply{status: c.status, body: []byte(c.body)}); (err == nil) != c.right {
			t.Errorf("%s: check gave %v", name, err)
		}
	}
}

func TestQuickKeepsTheRivalThatATargetNeeds(t *testing.T) {
	o, err := parse(t.Context(), []string{"faults", "-quick"})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string][]contender.Name{"hang-5": {contender.None, contender.Breakwater}, "hog": {contender.Breakwater}} {
		chosen, err := worlds.Named(name)
		if err != nil {
			t.Fatal(err)
		}
		_, trials := faultsStage().plan(&bench{options: o}, chosen[0])
		if !slices.EqualFunc(trials, want, func(t *trial, name contender.Name) bool { return t.contender.Name == name }) {
			t.Errorf("%s has %d trials, want %v", name, len(trials), want)
		}
	}
}
