package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/group"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/score"
)

const (
	instances   = 5
	sharedUsers = 50_000

	largeUsers  = 5_000
	largeGroups = 400
)

func peerRows(b *bench) []row {
	with := func(groups int, measure func(*peers, *score.Scenario) error) func(*rig, *score.Scenario) error {
		return func(r *rig, s *score.Scenario) (err error) {
			p := &peers{rig: r, bench: b}
			if p.hook, err = r.startInstantHook(groups); err != nil {
				return err
			}
			if p.group, err = group.New(instances); err != nil {
				return err
			}
			r.later(p.group.Remove)
			return measure(p, s)
		}
	}
	return []row{
		{"group", fmt.Sprintf("%d instances share %d users", instances, sharedUsers), with(3, (*peers).share)},
		{"junk", fmt.Sprintf("%d bad tokens at one of %d instances; the webhook fails after the first 5%%", b.badTokens, instances), with(3, (*peers).junk)},
		{"state", fmt.Sprintf("one instance saves and loads %d users with %d groups each", largeUsers, largeGroups), with(largeGroups, (*peers).largeState)},
	}
}

// peers is a webhook, and the instances before it.
type peers struct {
	*rig
	bench   *bench
	hook    *instantHook
	group   *group.Group
	members []*harness.Process
}

func (p *peers) config() harness.Config {
	config := harness.Simple(p.hook.url(), "cache: {allowTTL: 1h}", "limits: {maxConcurrent: 64}")
	config.State, config.Admin = "dir: state", "socket: admin.sock"
	return config
}

func (p *peers) startAlone() (*harness.Process, error) {
	return p.launch(harness.Options{Config: p.config().YAML()})
}

// growTo returns once n instances are in touch.
func (p *peers) growTo(n int) error {
	for len(p.members) < n {
		member, err := p.launch(p.group.Options(len(p.members), p.config()))
		if err != nil {
			return err
		}
		p.members = append(p.members, member)
	}
	return p.await("are in touch", func(member *harness.Process) bool { return group.Connected(member) == n-1 })
}

func (p *peers) await(what string, done func(*harness.Process) bool) error {
	for _, member := range p.members {
		if !harness.Poll(harness.Patience, func() bool { return done(member) }) {
			return fmt.Errorf("waited in vain until the instances %s", what)
		}
	}
	return nil
}

// share has all but one instance learn the users, and the last then start empty.
func (p *peers) share(s *score.Scenario) error {
	alone, err := p.startAlone()
	if err := errors.Join(err, p.growTo(instances-1)); err != nil {
		return err
	}
	// The first has the users that hits are compared on, since a peer's allow is no hit.
	err = inLanes(p.ctx, lanes, sharedUsers, func(c *caller, i int) error {
		member := p.members[i*len(p.members)/sharedUsers]
		return errors.Join(c.expect(member, reviewPath, token{true, i}, "allowed"), c.expect(alone, reviewPath, token{true, i}, "allowed"))
	})
	if err != nil {
		return err
	}
	holdsAll := func(member *harness.Process) bool { return group.Allows(member) == sharedUsers }
	if err := p.await("hold every user", holdsAll); err != nil {
		return err
	}
	began := time.Now()
	if err := errors.Join(p.growTo(instances), p.await("have caught up", holdsAll)); err != nil {
		return err
	}
	s.Record("a new instance holds every user after (s)", time.Since(began).Seconds(), score.AtMost(10))

	newcomer := p.members[instances-1]
	if err := errors.Join(p.purgeNobody(newcomer), p.purgeNobody(alone), p.compareHits(s, p.members[0], alone)); err != nil {
		return err
	}
	p.hook.failWith.Store(http.StatusInternalServerError)
	err = inLanes(p.ctx, lanes, sharedUsers/100, func(c *caller, i int) error {
		return c.expect(newcomer, reviewPath, token{true, 100 * i}, "stale_allow")
	})
	var peak float64
	for _, member := range p.members {
		used, usageErr := usageOf(member.PID())
		peak, err = max(peak, used.peakMiB), errors.Join(err, usageErr)
	}
	s.Record("peak memory of the largest (MiB)", peak, score.AtMost(200))
	return err
}

func (p *peers) compareHits(s *score.Scenario, peered, alone *harness.Process) error {
	var pair []*subject
	for _, process := range []*harness.Process{peered, alone} {
		proxy := &contender.Proxy{Contender: contender.Contender{Name: contender.Breakwater}, Address: process.Address, PID: process.PID()}
		pair = append(pair, &subject{Proxy: proxy, hook: p.hook, users: sharedUsers / (instances - 1)})
	}
	samples, err := p.bench.alternate(p.ctx, pair, knownUsers, lanes)
	if err != nil {
		return err
	}
	const ratio = "CPU for a hit ÷ that with no peers"
	addMedian(s.Of(score.Breakwater), ratio, cpuRatios(samples[0], samples[1]))
	s.Targets = append(s.Targets, score.Target{Figure: ratio, Bound: score.AtMost(1.05)})
	return nil
}

// sent measures what the first instance tells its peers while something happens.
func (p *peers) sent(during func() error) (records, bytesPerSecond float64, err error) {
	before, beforeErr := p.members[0].ReadMetrics()
	began := time.Now()
	err = during()
	time.Sleep(3 * time.Second) // for the peers to ask
	after, afterErr := p.members[0].ReadMetrics()
	rise := func(name string) float64 {
		return after.Sum(name, "direction=sent") - before.Sum(name, "direction=sent")
	}
	return rise("breakwater_peer_records_total"), rise("breakwater_peer_bytes_total") / time.Since(began).Seconds(), errors.Join(err, beforeErr, afterErr)
}

// junk has bad tokens remembered in both ways: as denied, and as turned away.
func (p *peers) junk(s *score.Scenario) error {
	if err := p.growTo(instances); err != nil {
		return err
	}
	flooded, denied := p.members[0], p.bench.badTokens/20
	control, _, controlErr := p.sent(func() error {
		return inLanes(p.ctx, 1, 1, func(c *caller, i int) error { return c.expect(flooded, "/", token{true, i}, "allowed") })
	})
	_, idle, idleErr := p.sent(func() error { return nil })
	records, busy, err := p.sent(func() error {
		if err := inLanes(p.ctx, lanes, denied, func(c *caller, i int) error { return c.expect(flooded, "/", token{false, i}, "denied") }); err != nil {
			return err
		}
		p.hook.failWith.Store(http.StatusNotFound)
		return inLanes(p.ctx, lanes, p.bench.badTokens-denied, func(c *caller, i int) error {
			_, err := c.post(flooded.Address, "/", token{false, denied + i}.review())
			return err
		})
	})
	s.Record("records sent for one allow, as a control", control, score.AtLeast(instances-1))
	// A denial goes to each peer once, since one may hold an allow. What was turned away goes to none.
	s.Record("records sent for the bad tokens", records, score.AtMost(float64(denied*(instances-1))))
	s.Record("bytes a second to peers ÷ that when idle", busy/idle)
	return errors.Join(controlErr, idleErr, err)
}

func (p *peers) largeState(s *score.Scenario) error {
	for _, run := range []struct{ figure, outcome string }{{"peak memory, with saving (MiB)", "allowed"}, {"peak memory after a restart (MiB)", "stale_allow"}} {
		alone, err := p.startAlone()
		if err != nil {
			return err
		}
		err = inLanes(p.ctx, lanes, largeUsers, func(c *caller, i int) error { return c.expect(alone, "/", token{true, i}, run.outcome) })
		if err := errors.Join(err, p.purgeNobody(alone)); err != nil {
			return err
		}
		peak, err := stopAndReadPeak(alone)
		file, statErr := os.Stat(filepath.Join(alone.Dir, "state", "allows"))
		if err := errors.Join(err, statErr); err != nil {
			return err
		}
		s.Record("state file (MiB)", float64(file.Size())/mib)
		s.Record(run.figure, peak, score.AtMost(podLimitMiB/2))
		p.hook.failWith.Store(http.StatusInternalServerError)
	}
	return nil
}

// stopAndReadPeak watches the process through its last save.
func stopAndReadPeak(p *harness.Process) (peakMiB float64, err error) {
	stopped := make(chan error, 1)
	go func() { stopped <- p.Stop() }()
	for used, gone := usageOf(p.PID()); gone == nil; used, gone = usageOf(p.PID()) {
		peakMiB = used.peakMiB
		time.Sleep(10 * time.Millisecond)
	}
	return peakMiB, <-stopped
}

// purgeNobody has every instance write to its state folder, which counts towards its memory.
func (p *peers) purgeNobody(at *harness.Process) error {
	binary, err := harness.Binary()
	if err != nil {
		return err
	}
	output, err := exec.CommandContext(p.ctx, binary, "purge", "--config", at.ConfigFile, "--user", "nobody").CombinedOutput()
	if err != nil {
		return fmt.Errorf("purge: %w: %s", err, output)
	}
	return nil
}
