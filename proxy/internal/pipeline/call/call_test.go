package call

import (
	"context"
	"errors"
	"net/url"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// rig is a caller on fake time, whose webhook is a script.
type rig struct {
	*testing.T
	*Caller
	target *Target
}

// step is how one attempt ends: with an error status, or else an allow.
type step struct {
	after      time.Duration
	status     int
	retryAfter time.Duration
}

var (
	prompt = step{after: 10 * time.Millisecond}
	never  = step{after: time.Hour}
)

func onFakeTime(t *testing.T, slots int, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		client, err := upstream.New(config.Upstream{URL: &url.URL{Scheme: "http", Host: "a.test"}}, nil)
		if err != nil {
			t.Fatal(err)
		}
		settings := breaker.Settings{Least: slots, Start: slots, Most: slots, MaxQueue: 100, Failures: 5, OpenFor: time.Second}
		c := &Caller{Work: background.NewGroup(), Log: zap.NewNop(), Gate: breaker.NewGate(breaker.Class(review.KindCount), settings, func(breaker.Change) {})}
		defer c.Work.Close()
		test(&rig{t, c, &Target{Client: client, Timeout: time.Minute, Attempts: 5}})
	})
}

// ask makes a call whose attempts follow the script, and then repeat its last step.
func (r *rig) ask(kind review.Kind, script ...step) (attempts int, took time.Duration, err error) {
	var made atomic.Int32
	now := time.Now()
	c := Call{Target: r.target, Review: review.Review{Kind: kind}, LateAfter: breaker.Silence}
	wait := Wait{Since: now, Until: now.Add(30 * time.Second), OnSilence: true}
	if kind != review.TokenReview {
		wait = Wait{Since: now, Until: now.Add(10 * time.Second), RefuseAt: now.Add(9500 * time.Millisecond)}
		c.Guarded, c.FailsAfter = true, 10*time.Second
	}
	c.Lane, c.Deadline = Lane(kind, breaker.Known), wait.Until
	c.Replay = func(ctx context.Context, _ bool) (review.Answer, error) {
		s := script[min(int(made.Add(1)), len(script))-1]
		Sleep(ctx, s.after)
		if s.status != 0 {
			return review.Answer{}, &upstream.Error{Stage: upstream.Review, Status: s.status, AsksForRetry: s.retryAfter > 0, RetryAfter: s.retryAfter}
		}
		return review.Answer{Verdict: review.Allow}, ctx.Err()
	}
	_, err = r.Ask(r.T.Context(), c, wait, func() {})
	return int(made.Load()), time.Since(now), err
}

// meanwhile makes a call in the background.
func (r *rig) meanwhile(kind review.Kind, s step) {
	r.Work.Go(func() { _, _, _ = r.ask(kind, s) })
	synctest.Wait()
}

func TestWhatKubeAPIServerWouldRetryIsRetried(t *testing.T) {
	for _, tc := range []struct {
		kind  review.Kind
		first step
		want  int
	}{
		{review.TokenReview, step{status: 429}, 2},
		{review.TokenReview, step{status: 500}, 2},
		{review.TokenReview, step{status: 501}, 2},
		{review.TokenReview, step{status: 507}, 2},
		{review.AccessReview, step{status: 520}, 2},
		{review.TokenReview, step{status: 503}, 1},
		{review.TokenReview, step{status: 404}, 1},
		{review.TokenReview, step{status: 503, retryAfter: time.Second}, 2},
		{review.TokenReview, step{status: 429, retryAfter: 5 * time.Second}, 1},
		{review.AdmissionReview, step{status: 500}, 1},
		{review.AdmissionReview, step{status: 429, retryAfter: time.Second}, 2},
	} {
		onFakeTime(t, 8, func(r *rig) {
			attempts, took, err := r.ask(tc.kind, tc.first, prompt)
			if attempts != tc.want || (err == nil) != (tc.want == 2) || err == nil && took < tc.first.retryAfter {
				r.Errorf("%s after %+v: %d attempts in %s, and %v", tc.kind, tc.first, attempts, took, err)
			}
		})
	}
}

func TestRetriesEndAtAttemptsAndThenAtTheBudget(t *testing.T) {
	onFakeTime(t, 8, func(r *rig) {
		for _, want := range []int{5, 5, 3, 1} {
			attempts, took, err := r.ask(review.TokenReview, step{status: 500})
			if attempts != want || took > breaker.Silence || !errors.As(err, new(*upstream.Error)) {
				r.Errorf("%d attempts in %s, and %v; want %d, and the webhook's own error", attempts, took, err, want)
			}
		}
	})
}

func TestOnlyWhatIsSafeToRepeatIsHedged(t *testing.T) {
	for kind, want := range map[review.Kind]int{review.TokenReview: 2, review.AccessReview: 2, review.AdmissionReview: 1} {
		onFakeTime(t, 8, func(r *rig) {
			_, _, _ = r.ask(kind, prompt)
			if attempts, took, err := r.ask(kind, never, prompt); attempts != want || (err == nil) != (want == 2) {
				r.Errorf("%s: %d attempts in %s, and %v", kind, attempts, took, err)
			}
		})
	}
}

func TestLoginWaitsOnOnlyWhileOthersAreAllowed(t *testing.T) {
	onFakeTime(t, 8, func(r *rig) {
		r.target.Attempts = 1
		_, _, _ = r.ask(review.TokenReview, prompt)
		if _, took, err := r.ask(review.TokenReview, never); took != breaker.Silence || !errors.Is(err, ErrDeadline) {
			r.Errorf("in silence: %v after %s", err, took)
		}
		r.Work.Go(func() {
			for range 4 {
				time.Sleep(2 * time.Second)
				_, _, _ = r.ask(review.TokenReview, prompt)
			}
		})
		if _, took, err := r.ask(review.TokenReview, step{after: 9 * time.Second}); err != nil {
			r.Errorf("beside allows: %v after %s", err, took)
		}
	})
}

func TestWhoseFaultItIsThatAPolicyRanOutOfTime(t *testing.T) {
	for name, tc := range map[string]struct {
		ahead, own, took time.Duration
		want             error
	}{
		"sent at once, and answered at the last moment": {0, 9900 * time.Millisecond, 9900 * time.Millisecond, nil},
		"sent at once, and never answered":              {0, time.Hour, 10 * time.Second, ErrDeadline},
		"held up, and answered":                         {4 * time.Second, 4 * time.Second, 8 * time.Second, nil},
		"held up, and so too late":                      {6 * time.Second, 6 * time.Second, 9500 * time.Millisecond, breaker.ErrQueueTimeout},
		"never sent":                                    {time.Hour, 0, 9500 * time.Millisecond, breaker.ErrQueueTimeout},
	} {
		onFakeTime(t, 1, func(r *rig) {
			r.meanwhile(review.AdmissionReview, step{after: tc.ahead})
			if _, took, err := r.ask(review.AdmissionReview, step{after: tc.own}); took != tc.took || !errors.Is(err, tc.want) {
				r.Errorf("%s: %v after %s, want %v after %s", name, err, took, tc.want, tc.took)
			}
		})
	}
}
