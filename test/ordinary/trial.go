package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
	"github.com/breakwater/breakwater/test/internal/score"
)

// trial is one contender's run of one row, with a webhook and a proxy of its own.
type trial struct {
	row
	contender contender.Name
	// id marks the trial's requests, so that kube-apiserver can route their reviews.
	id string
	// quick allows a load to be shortened, and shortened says that one was.
	quick, shortened bool

	// url is what kube-apiserver calls.
	url         string
	replicas    []*replica
	breakwaters []*harness.Process
	client      *kube.Client
	adminToken  string

	background sync.WaitGroup
	// fault is the first thing to go wrong with the rig itself.
	fault    atomic.Pointer[error]
	stopped  atomic.Bool
	cleanups []func()
}

func (t *trial) run(ctx context.Context, c *cluster) score.Result {
	defer t.stop()
	result := score.Result{Scenario: t.Name, Contender: t.contender}
	figures, err := t.measure(ctx, c)
	result.Quick = t.shortened
	if fault := t.fault.Load(); err == nil && fault != nil {
		err = *fault
	}
	if err != nil {
		result.Error = "the run is void: " + err.Error()
		return result
	}
	for _, r := range t.replicas {
		figures[peakCalls] = max(figures[peakCalls], float64(r.peak()))
	}
	result.Figures, result.Outcomes = figures, map[string]int{}
	for _, p := range t.breakwaters {
		metrics, err := p.ReadMetrics()
		if err != nil {
			result.Error = "Breakwater no longer answers: " + err.Error()
		}
		for outcome, n := range metrics.Outcomes() {
			result.Outcomes[outcome] += n
		}
		if mib, ok := peakResidentMiB(p.PID()); ok {
			figures[peakMemory] = max(figures[peakMemory], mib)
		}
	}
	return result
}

func (t *trial) measure(ctx context.Context, c *cluster) (_ score.Figures, err error) {
	if t.client, err = c.NewClient(); err != nil {
		return nil, err
	}
	defer t.client.Close()
	t.adminToken = c.AdminToken
	ctx, cancel := context.WithCancel(ctx)
	defer t.background.Wait()
	defer cancel()

	// This proves the route, and opens the connections that a running cluster has.
	if err := t.ask(ctx, request{user: "first"}); err != nil {
		return nil, fmt.Errorf("a request failed before the load began: %w", err)
	}
	if t.calls() == 0 {
		return nil, fmt.Errorf("a request passed without a call to %s", t.url)
	}
	return t.play(ctx, t), nil
}

func (t *trial) void(err error) { t.fault.CompareAndSwap(nil, &err) }

func (t *trial) stop() {
	if t.stopped.CompareAndSwap(false, true) {
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
	}
}

// scaled is how long a load lasts that -quick may shorten.
func (t *trial) scaled(full time.Duration) time.Duration {
	if t.quick {
		t.shortened = true
		return full / 4
	}
	return full
}

// peakResidentMiB has no answer except on Linux.
func peakResidentMiB(pid int) (mib float64, ok bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err := fmt.Sscan(rest, &kib)
	return kib / 1024, err == nil
}
