package stats

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/family"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

const secret = "Zk3vQ8rT1mXw7LpB5nYc2HdJ9sGa4EuF"

func withRecorder(t *testing.T, test func(*testing.T, *Recorder)) {
	synctest.Test(t, func(t *testing.T) { test(t, NewRecorder()) })
}

func tokenEvent(token string, outcome event.Outcome) *event.Request {
	return &event.Request{Review: review.Review{Kind: review.TokenReview, Token: review.NewToken(token + "/" + secret)}, Flow: breaker.New, Outcome: outcome}
}

// tokens sends n distinct tokens with a prefix, and an issuer if one is given.
func (r *Recorder) tokens(n int, prefix, issuer string, outcome event.Outcome) {
	for i := range n {
		e := tokenEvent(fmt.Sprint(prefix, i), outcome)
		e.Claims.Issuer = issuer
		r.Request(e)
	}
}

func (r *Recorder) snapshot() *Snapshot {
	s := new(Snapshot)
	r.Read(s)
	return s
}

func (r *Recorder) rules() (rules []string) {
	for _, c := range r.Busiest(true).Families {
		if c.Refuse != "" {
			rules = append(rules, c.Refuse)
		}
	}
	return rules
}

func TestTheBusiestStandOutOfACrowdAndLapse(t *testing.T) {
	withRecorder(t, func(t *testing.T, r *Recorder) {
		for i := range 10_000 {
			user := fmt.Sprint("user-", i)
			if i%20 == 0 {
				user = "crawler"
			}
			r.Request(&event.Request{Review: review.Review{Kind: review.AdmissionReview}, User: user, Path: "/" + user, Outcome: event.QueueFull})
			r.tokens(1, "", user, event.Denied)
		}
		b := r.Busiest(true)
		if b.Users[0] != (status.Caller{Name: "crawler", Tally: status.Tally{Shed: 500}}) || b.Paths[0].Name != "/crawler" || b.Families[0].Denied != 500 {
			t.Errorf("got %+v", b)
		}
		if n := max(len(r.now.users), len(r.now.paths), len(r.now.families)); n > maxRows+1 || len(b.Users) != maxListed {
			t.Errorf("%d rows are kept and %d listed", n, len(b.Users))
		}
		if n := r.snapshot().Unproven.Denied; n != 10_000 {
			t.Errorf("%d denials are accounted for", n)
		}
		time.Sleep(time.Minute + time.Second)
		r.Mark(breaker.Snapshot{})
		if b := r.Busiest(true); len(b.Users)+len(b.Paths)+len(b.Families) > 0 {
			t.Errorf("a minute later: %+v", b)
		}
	})
}

func TestNoPartOfALoneTokenIsShown(t *testing.T) {
	withRecorder(t, func(t *testing.T, r *Recorder) {
		for range 100 {
			r.Request(tokenEvent("hunter-2", event.Denied))
		}
		echo := tokenEvent("hunter-3", event.Allowed)
		echo.Answer.User = "bearer " + echo.Review.Token.Reveal()
		r.Request(echo)
		shown, _ := json.Marshal(r.Busiest(true))
		if text := string(shown); strings.Contains(text, "hunter") || strings.Contains(text, secret) || !strings.Contains(text, `"denied":100`) {
			t.Errorf("got %s", text)
		}
	})
}

func TestARuleIsOfferedOnlyIfItWouldHurtNobodySeen(t *testing.T) {
	for name, c := range map[string]struct {
		before func(*Recorder)
		want   int
	}{
		"others pass":            {func(r *Recorder) { r.tokens(1, "user-", "", event.Allowed) }, 1},
		"nobody passes":          {func(*Recorder) {}, 0},
		"a longer prefix passes": {func(r *Recorder) { r.tokens(1, "k8s-aws-v1.", "", event.Allowed) }, 0},
		"one passed after its deadline": {func(r *Recorder) {
			r.tokens(1, "user-", "", event.Allowed)
			r.Families.Record(review.NewToken("k8s-9/"+secret), review.Claims{}, true)
		}, 0},
		"one passed long ago": {func(r *Recorder) {
			r.tokens(1, "k8s-", "", event.Allowed)
			time.Sleep(100 * time.Hour)
			r.tokens(1, "user-", "", event.Allowed)
		}, 0},
	} {
		withRecorder(t, func(t *testing.T, r *Recorder) {
			c.before(r)
			r.tokens(100, "k8s-", "", event.Denied)
			if got := r.rules(); len(got) != c.want {
				t.Errorf("%s: got %q", name, got)
			}
		})
	}
}

func TestARuleMeansWhatItSaysInAConfig(t *testing.T) {
	for _, want := range []config.RefuseRule{{Prefix: "sha256~"}, {Issuer: "https://a.example/#x"}, {Issuer: "\"}, {prefix: e}]é\\"}} {
		withRecorder(t, func(t *testing.T, r *Recorder) {
			r.tokens(1, "user-", "", event.Allowed)
			r.tokens(family.Many, cmp.Or(want.Prefix, "x"), want.Issuer, event.Deadline)
			r.tokens(family.Many, "x", "no rule\ncan say this", event.Deadline)
			cfg, err := config.Parse("f", fmt.Appendf(nil, "apiVersion: breakwater/v1\nwebhooks:\n- upstream: {url: 'http://127.0.0.1:1'}\n  refuse: %s\n", r.rules()))
			if err != nil {
				t.Fatal(err)
			}
			if got := cfg.Webhooks[0].Refuse; len(got) != 1 || got[0] != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestLoginsLeaveOutJunkAndRepeats(t *testing.T) {
	withRecorder(t, func(t *testing.T, r *Recorder) {
		r.tokens(4, "k8s-aws-v1.", "", event.Allowed)
		r.tokens(500, "junk-", "", event.QueueFull)
		for range 50 {
			r.tokens(7, "k8s-aws-v1.later", "", event.Deadline)
		}
		r.tokens(3, "k8s-aws-v1.last", "", event.QueueTimeout)
		for result, want := range map[string]float64{"answered": 2, "failed": 7, "shed": 3} {
			if got := testutil.ToFloat64(r.totals.logins.WithLabelValues(result)); got != want {
				t.Errorf("%g were %s, want %g", got, result, want)
			}
		}
	})
}

func TestFewSourcesAreBlamedOnlyWhileOthersAreAnswered(t *testing.T) {
	withRecorder(t, func(t *testing.T, r *Recorder) {
		step := func(what string, n int, prefix string, outcome event.Outcome, want int) {
			t.Helper()
			time.Sleep(time.Second)
			for range repeats {
				r.tokens(n, prefix, "", outcome)
			}
			if got := r.snapshot().FailingSources; got != want {
				t.Errorf("%s: %d are blamed, want %d", what, got, want)
			}
		}
		step("all is well", 5, "user-", event.Allowed, 0)
		step("the only callers fail", 2, "poison-", event.UpstreamError, 0)
		step("others are answered", 5, "user-", event.Allowed, 2)
		step("many fail", few, "other-", event.UpstreamError, 0)
		step("and others are answered", 5, "user-", event.Allowed, 0)
	})
}

func TestUsersWhoseTokensAreAlwaysNewAreCounted(t *testing.T) {
	withRecorder(t, func(t *testing.T, r *Recorder) {
		for i := range 6 {
			once, kept := tokenEvent(fmt.Sprint("a-", i), event.Allowed), tokenEvent(fmt.Sprint("b-", i/2), event.Allowed)
			once.Answer.User, kept.Answer.User = "ann", "bob"
			if i%2 == 1 {
				kept.Flow = breaker.Known
			}
			r.Request(once)
			r.Request(kept)
		}
		if got := r.snapshot().AlwaysNew; got != 1 {
			t.Errorf("%d users are always new", got)
		}
	})
}

func TestMadeUpFamiliesTakeNoRowFromARealOne(t *testing.T) {
	withRecorder(t, func(t *testing.T, r *Recorder) {
		for i := range 10 * maxRows {
			r.tokens(1, "", fmt.Sprint("issuer-", i), event.Denied)
		}
		r.tokens(3, "user-", "", event.Allowed)
		r.tokens(2, "user-", "", event.Deadline)
		if got := r.snapshot().Proven; got != (status.Tally{Passed: 3, Failed: 2}) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestAHitIsOnlyCounted(t *testing.T) {
	r := NewRecorder()
	hit := &event.Request{Review: review.Review{Kind: review.TokenReview, Token: review.NewToken(secret)}, User: "ann", Outcome: event.CachedAllow}
	if n := testing.AllocsPerRun(10, func() { r.Request(hit) }); n > 0 || len(r.now.users)+len(r.now.families) > 0 {
		t.Errorf("it allocates %v times, or is taken for a caller", n)
	}
}
