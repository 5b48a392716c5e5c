package main

import (
	"strings"
	"testing"
	"time"
)

func TestOnlyTheProtectedClusterRidesOutAShortOutage(t *testing.T) {
	var out strings.Builder
	// The outage outlasts allowTTL, and the stall the deadline.
	r, err := run(t.Context(), &out, timeline{before: 1, outage: 6, after: 1, stall: 5 * time.Second})
	if err != nil {
		t.Fatal(err)
	}
	if s := r.direct; s.nodesIn == s.nodeRequests || s.peak <= workers {
		t.Errorf("with no proxy, the outage did no harm: %+v", s)
	}
	if s := r.protected; s.nodesIn != 8*nodes || s.badIn > 0 || s.peak > workers {
		t.Errorf("with Breakwater: %+v", s)
	}
	if t.Failed() {
		t.Log(out.String())
	}
}
