package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/breakwater/breakwater/test/internal/kube"
	"github.com/breakwater/breakwater/test/internal/score"
	"github.com/breakwater/breakwater/test/internal/stats"
	"github.com/breakwater/breakwater/test/internal/tools"
)

// patience is how long a client waits, unless its request says otherwise.
const patience = 10 * time.Second

// request is one thing asked of kube-apiserver, which costs one review of the
// row's kind. A login has only a user.
type request struct {
	user, object string
	// path picks the admission webhook; the default is the row's first.
	path     string
	patience time.Duration
}

// requests gives the i-th request of a load.
type requests func(i int) request

// each is a new user every time, whom no cache knows.
func each(name string) requests {
	return func(i int) request { return request{user: fmt.Sprintf("%s-%05d", name, i)} }
}

// by is one user, who names a new object every time.
func by(user string) requests {
	return func(i int) request { return request{user: user, object: fmt.Sprint("object-", i)} }
}

func (t *trial) token(user string) string { return t.id + "-" + user }

func (t *trial) admissionPaths() []string {
	if t.paths == nil {
		return []string{"validate"}
	}
	return t.paths
}

// ask returns nil if the request got past the webhook. A failure that no webhook
// could have caused voids the trial.
func (t *trial) ask(ctx context.Context, r request) error {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.patience, patience))
	defer cancel()
	object := cmp.Or(r.object, "object")
	var err error
	switch t.kind {
	case logins:
		err = t.client.Get(ctx, t.token(r.user), "/api")
	case accessReviews:
		// There is no such resource, and only a user who may read it is told so.
		err = t.client.As(r.user).Get(ctx, t.adminToken, "/apis/example.com/v1/namespaces/"+t.id+"/things/"+object)
		if statusOf(err) == http.StatusNotFound {
			return nil
		}
	case creates:
		hook := t.id + "-" + cmp.Or(r.path, t.admissionPaths()[0])
		_, err = t.client.As(r.user).Do(ctx, t.adminToken, http.MethodPost, configMaps, configMap(object, hook))
	}
	fromWebhook := map[kind][]int{
		logins:        {http.StatusUnauthorized},
		accessReviews: {http.StatusForbidden, http.StatusInternalServerError},
		creates:       {http.StatusBadRequest, http.StatusInternalServerError},
	}
	if err != nil && ctx.Err() == nil && !slices.Contains(fromWebhook[t.kind], statusOf(err)) {
		t.void(fmt.Errorf("a request failed for another reason than the webhook: %w", err))
	}
	return err
}

func statusOf(err error) int {
	if status, ok := errors.AsType[*kube.StatusError](err); ok {
		return status.Code
	}
	return 0
}

// attempt is timed from when it was due, so that a slow sender hides no delay.
type attempt struct {
	due  time.Time
	took time.Duration
	ok   bool
}

type attempts []attempt

// spread makes n attempts, evenly over a span, and waits for them all. No attempt
// waits for an earlier one.
func spread(ctx context.Context, n int, span time.Duration, try func(i int) bool) attempts {
	all := make(attempts, n)
	start := time.Now()
	var running sync.WaitGroup
	for i := range all {
		due := start.Add(span * time.Duration(i) / time.Duration(n))
		if !tools.SleepUntil(ctx, due) {
			break
		}
		running.Go(func() {
			ok := try(i)
			all[i] = attempt{due: due, took: time.Since(due), ok: ok}
		})
	}
	running.Wait()
	return all
}

func (t *trial) atOnce(ctx context.Context, n int, next requests) attempts {
	return spread(ctx, n, 0, func(i int) bool { return t.ask(ctx, next(i)) == nil })
}

func (t *trial) steady(ctx context.Context, perSecond int, span time.Duration, next requests) attempts {
	return spread(ctx, int(float64(perSecond)*span.Seconds()), span, func(i int) bool { return t.ask(ctx, next(i)) == nil })
}

// begin starts a steady load, and returns what waits for its attempts. A load
// that nobody waits for is cut off when the row ends.
func (t *trial) begin(ctx context.Context, perSecond int, span time.Duration, next requests) (wait func() attempts) {
	done := make(chan attempts, 1)
	t.background.Go(func() { done <- t.steady(ctx, perSecond, span, next) })
	return func() attempts { return <-done }
}

// persist repeats a request, with a pause after each failure, until it passes or
// ctx ends.
func (t *trial) persist(ctx context.Context, r request, pause time.Duration) (failures int, passed bool) {
	for t.ask(ctx, r) != nil {
		if failures++; !sleep(ctx, pause) {
			return failures, false
		}
	}
	return failures, true
}

func sleep(ctx context.Context, d time.Duration) bool {
	return tools.SleepUntil(ctx, time.Now().Add(d))
}

func (all attempts) failedPercent() float64 {
	failures := slices.DeleteFunc(slices.Clone(all), func(a attempt) bool { return a.ok })
	return 100 * float64(len(failures)) / float64(len(all))
}

// figures gives m, which is a share that failed or passed, and the latency of all
// the attempts, failed ones included.
func (all attempts) figures(m score.Measure) score.Figures {
	times := make([]float64, len(all))
	for i, a := range all {
		times[i] = float64(a.took.Microseconds()) / 1000
	}
	share := all.failedPercent()
	if m.Unit == score.Passed {
		share = 100 - share
	}
	return score.Figures{m: share, latencyP99: stats.Percentile(times, 99)}
}
