package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/group"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// rig is a webhook, and the instances of one scenario.
type rig struct {
	ctx     context.Context
	hook    *fakehook.Hook
	group   *group.Group
	running []*harness.Process
}

func newRig(ctx context.Context) (*rig, error) {
	g, err := group.New(instances + 1)
	if err != nil {
		return nil, err
	}
	hook, err := fakehook.Listen(fakehook.Options{}, inGroups(3))
	if err != nil {
		g.Remove()
		return nil, err
	}
	return &rig{ctx: ctx, hook: hook, group: g}, nil
}

func (r *rig) close() {
	for _, p := range r.running {
		p.Kill()
	}
	r.hook.Close()
	r.group.Remove()
}

// inGroups allows each good token, as a user in so many groups with names of 36 bytes.
func inGroups(n int) fakehook.Script {
	var groups []string
	for i := range n {
		groups = append(groups, fmt.Sprintf(`"%08d-0000-4000-8000-000000000000"`, i))
	}
	list := strings.Join(groups, ",")
	return func(c fakehook.Call) fakehook.Reply {
		if user, good := strings.CutPrefix(c.Token, "good-"); good {
			return c.Answer(fmt.Sprintf(`{"authenticated":true,"user":{"username":"user-%s","uid":"uid-%[1]s","groups":[%s]}}`, user, list))
		}
		return c.Deny()
	}
}

// alone is the number of the instance that has no peers.
const alone = instances

func (r *rig) start(i int) (*harness.Process, error) {
	members := *r.group
	members.Addresses = members.Addresses[:instances]
	config := harness.Simple(r.hook.URL, "cache: {allowTTL: 1h}", "limits: {maxConcurrent: 64}", "breaker: {failures: 5}")
	options := r.group.Options(i, config)
	if i == alone {
		options.Config, _, _ = strings.Cut(options.Config, "peers:")
	} else {
		options = members.Options(i, config)
	}
	p, err := harness.Launch(options)
	if err == nil {
		r.running = append(r.running, p)
	}
	return p, err
}

// startPeers returns once the first n instances are in touch.
func (r *rig) startPeers(n int) ([]*harness.Process, error) {
	for i := range n {
		if _, err := r.start(i); err != nil {
			return nil, err
		}
	}
	all := slices.Clone(r.running)
	return all, await("are in touch", all, func(p *harness.Process) bool { return group.Connected(p) == n-1 })
}

func await(what string, all []*harness.Process, done func(*harness.Process) bool) error {
	for _, p := range all {
		if !harness.Poll(harness.Patience, func() bool { return done(p) }) {
			return fmt.Errorf("waited in vain until the instances %s", what)
		}
	}
	return nil
}

func good(i int) string { return fmt.Sprint("good-", i) }

// usage returns the CPU seconds that a process has used, and the most MiB that it has had resident.
func usage(p *harness.Process) (cpu, peakMiB float64, err error) {
	proc, err := procfs.NewProc(p.PID())
	if err != nil {
		return 0, 0, err
	}
	stat, statErr := proc.Stat()
	status, statusErr := proc.NewStatus()
	return stat.CPUTime(), float64(status.VmHWM) / (1 << 20), errors.Join(statErr, statusErr)
}
