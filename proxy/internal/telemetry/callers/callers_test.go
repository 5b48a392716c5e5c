package callers

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/family"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
)

const secret = "Zk3vQ8rT1mXw7LpB5nYc2HdJ9sGa4EuF"

func withLog(t *testing.T, test func(*testing.T, *Log)) {
	synctest.Test(t, func(t *testing.T) { test(t, New(family.NewTracker())) })
}

func tokenEvent(token string, outcome event.Outcome) *event.Request {
	return &event.Request{Review: review.Review{Kind: review.TokenReview, Token: review.NewToken(token + "/" + secret)}, Flow: breaker.New, Outcome: outcome}
}

// tokens sends n distinct tokens with a prefix, and an issuer if one is given.
func (l *Log) tokens(n int, prefix, issuer string, outcome event.Outcome) {
	for i := range n {
		e := tokenEvent(fmt.Sprint(prefix, i), outcome)
		e.Claims.Issuer = issuer
		l.Request(e)
	}
}

func (l *Log) rules() (rules []string) {
	for _, r := range l.Busiest(true).Families {
		if r.Refuse != "" {
			rules = append(rules, r.Refuse)
		}
	}
	return rules
}

func TestTheBusiestStandOutOfACrowdAndLapse(t *testing.T) {
	withLog(t, func(t *testing.T, l *Log) {
		for i := range 10_000 {
			user := fmt.Sprint("user-", i)
			if i%20 == 0 {
				user = "crawler"
			}
			l.Request(&event.Request{Review: review.Review{Kind: review.AdmissionReview}, User: user, Path: "/" + user, Outcome: event.QueueFull})
			l.tokens(1, "", user, event.Denied)
		}
		b := l.Busiest(true)
		if b.Users[0] != (status.Caller{Name: "crawler", Tally: status.Tally{Shed: 500}}) || b.Paths[0].Name != "/crawler" || b.Families[0].Denied != 500 {
			t.Errorf("got %+v", b)
		}
		if n := max(len(l.users.rows), len(l.paths.rows), len(l.families.rows)); n > maxRows || len(b.Users) != maxListed {
			t.Errorf("%d rows are kept and %d listed", n, len(b.Users))
		}
		if n := l.Evidence().Unproven.Denied; n != 10_000 {
			t.Errorf("%d denials are accounted for", n)
		}
		time.Sleep(time.Minute)
		if b := l.Busiest(true); len(b.Users)+len(b.Paths)+len(b.Families) > 0 {
			t.Errorf("a minute later: %+v", b)
		}
	})
}

func TestNoPartOfALoneTokenIsShown(t *testing.T) {
	withLog(t, func(t *testing.T, l *Log) {
		for range 100 {
			l.Request(tokenEvent("hunter-2", event.Denied))
		}
		echo := tokenEvent("hunter-3", event.Allowed)
		echo.Answer.User = "bearer " + echo.Review.Token.Reveal()
		l.Request(echo)
		shown, _ := json.Marshal(l.Busiest(true))
		if text := string(shown); strings.Contains(text, "hunter") || strings.Contains(text, secret) || !strings.Contains(text, `"denied":100`) {
			t.Errorf("got %s", text)
		}
	})
}

func TestARuleIsOfferedOnlyIfItWouldHurtNobodySeen(t *testing.T) {
	for name, c := range map[string]struct {
		before func(*Log)
		want   int
	}{
		"others pass":            {func(l *Log) { l.tokens(1, "user-", "", event.Allowed) }, 1},
		"nobody passes":          {func(*Log) {}, 0},
		"a longer prefix passes": {func(l *Log) { l.tokens(1, "k8s-aws-v1.", "", event.Allowed) }, 0},
		"one passed after its deadline": {func(l *Log) {
			l.tokens(1, "user-", "", event.Allowed)
			l.tracker.Record(review.NewToken("k8s-9/"+secret), review.Claims{}, true)
		}, 0},
		"one passed long ago": {func(l *Log) {
			l.tokens(1, "k8s-", "", event.Allowed)
			time.Sleep(100 * time.Hour)
			l.tokens(1, "user-", "", event.Allowed)
		}, 0},
	} {
		withLog(t, func(t *testing.T, l *Log) {
			c.before(l)
			l.tokens(100, "k8s-", "", event.Denied)
			if got := l.rules(); len(got) != c.want {
				t.Errorf("%s: got %q", name, got)
			}
		})
	}
}

func TestARuleMeansWhatItSaysInAConfig(t *testing.T) {
	for _, want := range []config.RefuseRule{{Prefix: "sha256~"}, {Issuer: "https://a.example/#x"}, {Issuer: "\"}, {prefix: e}]é\\"}} {
		withLog(t, func(t *testing.T, l *Log) {
			l.tokens(1, "user-", "", event.Allowed)
			l.tokens(family.Many, cmp.Or(want.Prefix, "x"), want.Issuer, event.Deadline)
			l.tokens(family.Many, "x", "no rule\ncan say this", event.Deadline)
			cfg, err := config.Parse("f", fmt.Appendf(nil, "apiVersion: breakwater/v1\nwebhooks:\n- upstream: {url: 'http://127.0.0.1:1'}\n  refuse: %s\n", l.rules()))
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
	withLog(t, func(t *testing.T, l *Log) {
		l.tokens(4, "k8s-aws-v1.", "", event.Allowed)
		l.tokens(500, "junk-", "", event.QueueFull)
		for range 50 {
			l.tokens(7, "k8s-aws-v1.later", "", event.Deadline)
		}
		l.tokens(3, "k8s-aws-v1.last", "", event.QueueTimeout)
		if got := l.Evidence().Logins; got != (Logins{Answered: 2, Failed: 7, Shed: 3}) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestFewSourcesAreBlamedOnlyWhileOthersAreAnswered(t *testing.T) {
	withLog(t, func(t *testing.T, l *Log) {
		step := func(what string, n int, prefix string, outcome event.Outcome, want int) {
			t.Helper()
			time.Sleep(time.Second)
			for range repeats {
				l.tokens(n, prefix, "", outcome)
			}
			if got := l.Evidence().FailingSources; got != want {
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
	withLog(t, func(t *testing.T, l *Log) {
		for i := range 6 {
			once, kept := tokenEvent(fmt.Sprint("a-", i), event.Allowed), tokenEvent(fmt.Sprint("b-", i/2), event.Allowed)
			once.Answer.User, kept.Answer.User = "ann", "bob"
			if i%2 == 1 {
				kept.Flow = breaker.Known
			}
			l.Request(once)
			l.Request(kept)
		}
		if got := l.Evidence().AlwaysNew; got != 1 {
			t.Errorf("%d users are always new", got)
		}
	})
}

func TestAHitTakesNoLock(t *testing.T) {
	l := New(family.NewTracker())
	l.mu.Lock()
	defer l.mu.Unlock()
	hit := &event.Request{Review: review.Review{Kind: review.TokenReview}, Outcome: event.CachedAllow}
	if n := testing.AllocsPerRun(10, func() { l.Request(hit) }); n > 0 {
		t.Errorf("it allocates %v times", n)
	}
}
