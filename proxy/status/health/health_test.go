package health

import (
	"crypto/x509"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/breakwater/breakwater/proxy/upstream"
)

func tracking(types ...Type) *Tracker {
	t := NewTracker(func(Status, Condition) {})
	t.Track(types...)
	return t
}

func TestOnlyLastingFailureTurnsFalse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard []Status
		tracker := NewTracker(func(_ Status, to Condition) { heard = append(heard, to.Status) })
		tracker.Track(Answers)
		fail, pass := tracker.Fail, tracker.Pass
		for i, step := range []struct {
			after  time.Duration
			report func(Type, string, string)
			want   Status
		}{
			{time.Hour, fail, Progressing}, {9 * time.Second, fail, Progressing}, {0, pass, True},
			{time.Hour, fail, Progressing}, {10 * time.Second, fail, False}, {time.Second, fail, False}, {0, pass, True},
		} {
			time.Sleep(step.after)
			step.report(Answers, "Reason", "message")
			if got := tracker.Conditions()[0].Status; got != step.want {
				t.Fatalf("step %d: %s, want %s", i, got, step.want)
			}
		}
		if want := []Status{Progressing, True, Progressing, False, True}; !slices.Equal(heard, want) {
			t.Errorf("heard of %v, want %v", heard, want)
		}
		if c := tracker.Conditions()[0]; c.Failures != 5 || !c.Since.Equal(time.Now()) {
			t.Errorf("condition %+v, want five failures and a change just now", c)
		}
	})
}

func expectStatuses(t *testing.T, tracker *Tracker, want ...Status) {
	t.Helper()
	if got := tracker.Conditions(); !slices.EqualFunc(got, want, func(c Condition, s Status) bool { return c.Status == s }) {
		t.Errorf("got %+v, want %v", got, want)
	}
}

func TestTrackKeepsWhatStillApplies(t *testing.T) {
	tracker := tracking(Resolves, Connects)
	tracker.Reached(upstream.Review)
	tracker.Track(Connects, Handshakes)
	expectStatuses(t, tracker, True, Unknown)
}

func TestFailureAtAStage(t *testing.T) {
	for stage, want := range map[upstream.Stage][]Status{
		upstream.DNS:    {Progressing, Unknown, Unknown, Progressing},
		upstream.TCP:    {True, Progressing, Unknown, Progressing},
		upstream.TLS:    {True, True, Progressing, Progressing},
		upstream.Review: {True, True, True, Progressing},
	} {
		tracker := tracking(Resolves, Connects, Handshakes, Answers)
		tracker.Reached(upstream.Review)
		tracker.Failed(&upstream.Error{Stage: stage, Reason: "Broken"})
		expectStatuses(t, tracker, want...)

		// A bare connection never proves that reviews are answered.
		tracker.Reconnected(upstream.TLS)
		if stage == upstream.Review {
			expectStatuses(t, tracker, True, True, True, Progressing)
		} else {
			expectStatuses(t, tracker, True, True, True, Unknown)
		}
	}
}

func TestInspect(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Now()
	valid := func(from, to time.Duration) Certificate {
		return Certificate{"upstream", &x509.Certificate{NotBefore: now.Add(from), NotAfter: now.Add(to)}}
	}
	for i, tc := range []struct {
		certificates []Certificate
		reason       string
	}{
		{nil, "NoneSeen"},
		{[]Certificate{valid(-350*day, 15*day)}, "Valid"},
		{[]Certificate{valid(-350*day, 13*day)}, "ExpiresSoon"},
		{[]Certificate{valid(-20*time.Hour, 4*time.Hour)}, "Valid"},
		{[]Certificate{valid(-23*time.Hour, time.Hour)}, "ExpiresSoon"},
		{[]Certificate{valid(-day, 300*day), valid(-day, -time.Second)}, "Expired"},
		{[]Certificate{valid(time.Hour, 300*day)}, "NotYetValid"},
	} {
		tracker := tracking(CertificatesValid)
		tracker.Inspect(tc.certificates, now)
		if got := tracker.Conditions()[0]; got.Reason != tc.reason || (got.Status == True) != (tc.reason == "Valid") {
			t.Errorf("case %d: got %+v, want %s", i, got, tc.reason)
		}
	}
}
