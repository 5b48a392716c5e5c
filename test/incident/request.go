package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/breakwater/breakwater/test/internal/gunicorn"
	"github.com/breakwater/breakwater/test/internal/kube"
	"github.com/breakwater/breakwater/test/internal/score"
	"github.com/breakwater/breakwater/test/internal/stats"
	"github.com/breakwater/breakwater/test/internal/tools"
)

const (
	requestTimeout = 10 * time.Second
	loginTries     = 3
	betweenTries   = time.Second
)

type attempt struct {
	err  error
	took time.Duration
}

// try runs its time from when it was due, so a slow sender hides no delay.
func (r *rig) try(ctx context.Context, token string, due time.Time) attempt {
	ctx, cancel := context.WithDeadline(ctx, due.Add(requestTimeout))
	defer cancel()
	err := r.authenticate(ctx, token)
	return attempt{err: err, took: time.Since(due)}
}

type login struct {
	ok    bool
	tries int
}

// userName has one length for all, so that no token stands out by its shape.
func userName(i int) string { return fmt.Sprintf("user-%05d", i) }

func (r *rig) logIn(ctx context.Context, user int) login {
	token := gunicorn.Token(userName(user))
	for tries := 1; ; tries++ {
		ok := r.try(ctx, token, time.Now()).err == nil
		if ok || tries == loginTries || !tools.SleepUntil(ctx, time.Now().Add(betweenTries)) {
			return login{ok: ok, tries: tries}
		}
	}
}

// record is what the clients saw. It is read once they have all returned.
type record struct {
	mu      sync.Mutex
	nodes   []attempt
	bad     []attempt
	control []attempt
	logins  []login
}

func (r *record) addNode(a attempt)    { add(&r.mu, &r.nodes, a) }
func (r *record) addBad(a attempt)     { add(&r.mu, &r.bad, a) }
func (r *record) addControl(a attempt) { add(&r.mu, &r.control, a) }
func (r *record) addLogin(l login)     { add(&r.mu, &r.logins, l) }

func add[T attempt | login](mu *sync.Mutex, list *[]T, item T) {
	mu.Lock()
	defer mu.Unlock()
	*list = append(*list, item)
}

func (r *record) figures() score.Figures {
	passed := func(a attempt) bool { return a.err == nil }
	f := score.Figures{
		loginsFirstTry: percent(r.logins, func(l login) bool { return l.ok && l.tries == 1 }),
		loginsInTheEnd: percent(r.logins, func(l login) bool { return l.ok }),
	}
	if len(r.nodes) > 0 {
		f[nodeSuccess] = percent(r.nodes, passed)
		f[nodeP90], f[nodeP99] = milliseconds(r.nodes, 90), milliseconds(r.nodes, 99)
		f[controlP99] = milliseconds(r.control, 99)
		f[badPassed] = float64(count(r.bad, passed))
		f[badMedian], f[badLongest] = milliseconds(r.bad, 50), milliseconds(r.bad, 100)
	}
	return f
}

// fault finds a failure that is neither a 401 nor a time-out. Such a one comes
// from the rig, and must not be scored for or against a contender.
func (r *record) fault() error {
	for _, a := range slices.Concat(r.nodes, r.bad, r.control) {
		if a.err != nil && !kube.IsUnauthorized(a.err) && !errors.Is(a.err, context.DeadlineExceeded) {
			return fmt.Errorf("the run is void, since a request failed for another reason than authentication: %w", a.err)
		}
	}
	return nil
}

func count[T attempt | login](list []T, match func(T) bool) int {
	n := 0
	for _, item := range list {
		if match(item) {
			n++
		}
	}
	return n
}

func percent[T attempt | login](list []T, match func(T) bool) float64 {
	return 100 * float64(count(list, match)) / float64(len(list))
}

// milliseconds is a percentile of all the attempts, failed ones included.
func milliseconds(attempts []attempt, percentile float64) float64 {
	times := make([]float64, len(attempts))
	for i, a := range attempts {
		times[i] = float64(a.took.Microseconds()) / 1000
	}
	return stats.Percentile(times, percentile)
}
