package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/kube"
	"github.com/breakwater/breakwater/test/internal/score"
	"github.com/breakwater/breakwater/test/internal/tools"
	"github.com/breakwater/breakwater/test/worlds"
)

// trial is one contender's playing of one world, with a webhook and a proxy of its own.
type trial struct {
	worlds.World
	contender contender.Contender
	// tag marks the trial's requests, so that kube-apiserver can route their reviews.
	tag string
	// measures are taken once it has been played, and go to result.
	measures []worlds.Measure
	result   *score.Result

	webhook
	proxies []*contender.Proxy
	// url is what kube-apiserver calls.
	url string

	client     *kube.Client
	adminToken string
	// void is the first failure that no webhook could have caused.
	void  atomic.Pointer[error]
	ended atomic.Bool
}

// webhook is what a trial's contender stands in front of.
type webhook struct {
	// address leads to every replica, and addresses each to one.
	address   string
	addresses []string
	token     func(worlds.Review) string
	play      func(context.Context, worlds.AskFunc) (worlds.Result, error)
	// stop may be called twice.
	stop func()
}

func (t *trial) run(ctx context.Context, c *kube.Cluster) (err error) {
	defer t.end()
	if t.client, err = c.NewClient(); err != nil {
		return err
	}
	defer t.client.Close()
	t.adminToken = c.AdminToken

	// This proves the route, and opens the connections that a running cluster has.
	first := worlds.Review{Name: "first", Token: "login-first", User: "first", Path: t.Paths()[0], Stream: new(worlds.Stream)}
	if err := t.request(ctx, first); err != nil {
		return fmt.Errorf("a request failed before the load began: %w", err)
	}
	playing, over := context.WithCancel(ctx)
	control := make(chan float64, 1)
	go func() { control <- t.control(playing) }()
	played, err := t.play(ctx, t.ask)
	over()
	if void := t.void.Load(); void != nil {
		return *void
	}
	if err != nil || played.Peak == 0 {
		return errors.Join(err, errors.New("the load did not reach the webhook"))
	}
	for _, m := range t.measures {
		t.result.Add(m.Name, m.Of(played))
	}
	t.result.Add("control, with no webhook, longest wait (s)", <-control)
	return t.readProxies()
}

// control times requests that need no webhook. When they are slow, so is every
// other, and the cause is the machine.
func (t *trial) control(ctx context.Context) (longest float64) {
	const every = 500 * time.Millisecond
	for sent := time.Now(); tools.SleepUntil(ctx, sent); sent = time.Now().Add(every) {
		_ = t.client.Get(ctx, t.adminToken, "/api") // Only its time matters.
		longest = max(longest, time.Since(sent).Seconds())
	}
	return longest
}

// end frees the memory of calls that still hang, before the next trials.
func (t *trial) end() {
	t.ended.Store(true)
	for _, p := range t.proxies {
		p.Stop()
	}
	t.stop()
}

const peakMemory = "peak memory (MiB)"

func (t *trial) readProxies() error {
	if t.contender.Name != contender.Breakwater {
		return nil
	}
	var peak float64
	t.result.Outcomes = map[string]int{}
	for _, p := range t.proxies {
		metrics, err := p.Breakwater.ReadMetrics()
		used, usageErr := usageOf(p.PID)
		if err := errors.Join(err, usageErr); err != nil {
			return fmt.Errorf("it no longer answers: %w", err)
		}
		for outcome, n := range metrics.Outcomes() {
			t.result.Outcomes[outcome] += n
		}
		peak = max(peak, used.peakMiB)
	}
	t.result.Add(peakMemory, peak)
	return nil
}

// ask cannot tell a denied token from one that failed: each is a 401.
func (t *trial) ask(ctx context.Context, r worlds.Review) worlds.Decision {
	refusals := map[worlds.Kind][]int{
		worlds.Token:     {http.StatusUnauthorized},
		worlds.Access:    {http.StatusForbidden},
		worlds.Admission: {http.StatusBadRequest, http.StatusForbidden, http.StatusTooManyRequests},
	}
	switch err := t.request(ctx, r); {
	case err == nil:
		return worlds.Granted
	case slices.Contains(refusals[t.Kind], statusOf(err)):
		return worlds.Rejected
	case ctx.Err() == nil && (t.Kind == worlds.Token || statusOf(err) < http.StatusInternalServerError):
		t.void.CompareAndSwap(nil, new(fmt.Errorf("a request failed for another reason than the webhook: %w", err)))
	}
	return worlds.Undecided
}

// request costs one review of the world's kind, and returns nil if that let it pass.
func (t *trial) request(ctx context.Context, r worlds.Review) error {
	switch t.Kind {
	case worlds.Token:
		// This path is open to all who are authenticated, and to nobody else.
		return t.client.Get(ctx, t.token(r), "/api")
	case worlds.Access:
		// There is no such resource, and only a user who may read it is told so.
		err := t.client.As(r.User).Get(ctx, t.adminToken, "/apis/example.com/v1/namespaces/"+t.tag+"/things/"+r.Name)
		if statusOf(err) == http.StatusNotFound {
			return nil
		}
		return err
	default:
		_, err := t.client.As(r.User).Do(ctx, t.adminToken, http.MethodPost, configMaps, configMap(r.Name, t.label(r.Path)))
		return err
	}
}

// label selects the admission webhook at a path.
func (t *trial) label(path string) string { return t.tag + strings.TrimPrefix(path, "/") }

func statusOf(err error) int {
	if status, ok := errors.AsType[*kube.StatusError](err); ok {
		return status.Code
	}
	return 0
}
