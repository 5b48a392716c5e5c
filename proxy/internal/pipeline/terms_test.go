package pipeline

import (
	"testing"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/family"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/review"
)

func pipelineWith(t *testing.T, settings string) *Pipeline {
	t.Helper()
	cfg, err := config.Parse("breakwater.yaml", []byte("webhooks: [{upstream: {url: 'http://a.test'}, "+settings+"}]"))
	if err != nil {
		t.Fatal(err)
	}
	return &Pipeline{Parts: &Parts{Families: family.NewTracker()}, config: cfg.Webhooks[0], target: &call.Target{Timeout: time.Minute}}
}

func TestWhatEachKindMayWait(t *testing.T) {
	const s, ms = time.Second, time.Millisecond
	for _, tc := range []struct {
		kind            review.Kind
		settings        string
		timeout         time.Duration
		hasStale        bool
		until, refuseAt time.Duration
		onSilence       bool
	}{
		{kind: review.TokenReview, timeout: 30 * s, until: 29750 * ms, onSilence: true},
		{kind: review.TokenReview, timeout: 30 * s, hasStale: true, until: 3 * s, onSilence: true},
		{kind: review.TokenReview, settings: "deadline: 7s", timeout: 30 * s, hasStale: true, until: 7 * s},
		{kind: review.AccessReview, timeout: 30 * s, until: 30 * s, refuseAt: 29500 * ms},
		{kind: review.AccessReview, settings: "authorization: {onFailure: deny}", timeout: 30 * s, until: 29750 * ms, onSilence: true},
		{kind: review.AdmissionReview, timeout: s, until: s, refuseAt: 800 * ms},
		{kind: review.AdmissionReview, settings: "deadline: 2s", timeout: 10 * s, until: 2 * s, refuseAt: 2 * s},
		{kind: review.Other, settings: "admission: {onFailure: deny}", until: 30 * s, refuseAt: 29500 * ms},
	} {
		x := exchange{Pipeline: pipelineWith(t, tc.settings), arrived: time.Now(), timeout: tc.timeout, review: review.Review{Kind: tc.kind}}
		want := call.Wait{Since: x.arrived, Until: x.arrived.Add(tc.until), OnSilence: tc.onSilence}
		if tc.refuseAt > 0 {
			want.RefuseAt = x.arrived.Add(tc.refuseAt)
		}
		if got := x.wait(tc.hasStale); got != want {
			t.Errorf("%+v: until %s, refused at %s, on silence %t", tc, got.Until.Sub(got.Since), got.RefuseAt.Sub(got.Since), got.OnSilence)
		}
	}
}

func TestShortTimeOutDoesNotMakeACallLateSooner(t *testing.T) {
	p := pipelineWith(t, "")
	for _, timeout := range []time.Duration{10 * time.Second, time.Second} {
		x := exchange{Pipeline: p, timeout: timeout, review: review.Review{Kind: review.AdmissionReview}}
		if got := x.failsAfter(); got != 10*time.Second {
			t.Errorf("with a time-out of %s, the call fails after %s", timeout, got)
		}
	}
}

func TestJunkGainsNoRankByComingBack(t *testing.T) {
	p := pipelineWith(t, "")
	rank := func(token string, history cache.History) breaker.Flow {
		x := exchange{Pipeline: p, review: review.Review{Kind: review.TokenReview, Token: review.NewToken(token)}}
		x.family = p.Families.Key(family.Of(x.review.Token, x.claims))
		return x.rank(history)
	}
	p.Families.Record(review.NewToken("login-ann"), review.Claims{}, true)
	for _, token := range []string{"junk-1", "junk-2", "junk-3"} {
		rank(token, cache.History{})
	}
	if got := rank("junk-1", cache.History{Shed: true}); got != breaker.Doubtful {
		t.Errorf("junk came back as %s", got)
	}
	if got := rank("login-bob", cache.History{Shed: true}); got != breaker.Returning {
		t.Errorf("a login came back as %s", got)
	}
}
