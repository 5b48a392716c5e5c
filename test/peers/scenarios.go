package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/group"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/score"
	"github.com/breakwater/breakwater/test/internal/stats"
)

const (
	instances = 5
	users     = 50_000

	largeUsers  = 5_000
	largeGroups = 400

	hitRounds    = 5
	hitsPerRound = 20_000
)

func (r *rig) share() (score.Figures, error) {
	all, err := r.startPeers(instances - 1)
	if err != nil {
		return nil, err
	}
	single, err := r.start(alone)
	if err != nil {
		return nil, err
	}
	err = r.load(users, func(c caller, i int) error {
		return errors.Join(c.expect(all[i%len(all)], good(i), "allowed"), c.expect(single, good(i), "allowed"))
	})
	if err != nil {
		return nil, err
	}
	holdsAll := func(p *harness.Process) bool { return group.Allows(p) == users }
	if err := await("hold every user", all, holdsAll); err != nil {
		return nil, err
	}

	began := time.Now()
	newcomer, err := r.start(instances - 1)
	if err != nil {
		return nil, err
	}
	all = append(all, newcomer)
	if err := await("have caught up", all, holdsAll); err != nil {
		return nil, err
	}
	figures := score.Figures{catchUp: time.Since(began).Seconds()}
	quiet, err := r.settle(all)
	if err != nil {
		return figures, err
	}
	figures[settled] = quiet.Sub(began).Seconds()
	// A purge is a save on every instance, which counts towards its memory.
	if err := errors.Join(purgeNobody(r.ctx, newcomer), purgeNobody(r.ctx, single)); err != nil {
		return figures, err
	}

	if figures[hitCost], err = r.compareHits(all[0], single, len(all)-1); err != nil {
		return figures, err
	}
	r.hook.Set(fakehook.Broken)
	if err := r.load(users/100, func(c caller, i int) error { return c.expect(newcomer, good(100*i), "stale_allow") }); err != nil {
		return figures, err
	}
	for _, p := range all {
		_, most, err := usage(p)
		if err != nil {
			return figures, err
		}
		figures[peak] = max(figures[peak], most)
	}
	return figures, nil
}

// settle returns when the last record passed between the instances.
func (r *rig) settle(all []*harness.Process) (time.Time, error) {
	const silence = 2 * time.Second // two rounds of asking
	var (
		total float64
		last  time.Time
	)
	for began := time.Now(); time.Since(last) < silence || last.IsZero(); time.Sleep(250 * time.Millisecond) {
		var sum float64
		for _, p := range all {
			metrics, err := p.ReadMetrics()
			if err != nil {
				return last, err
			}
			sum += metrics.Sum("breakwater_peer_records_total")
		}
		if sum != total {
			total, last = sum, time.Now()
		}
		if time.Since(began) > harness.Patience || r.ctx.Err() != nil {
			return last, errors.New("the instances kept on sending records")
		}
	}
	return last, nil
}

// compareHits gives both the same reviews at the same time, so that whatever else
// the machine does falls on both. Every stride'th user is fresh in each.
func (r *rig) compareHits(peered, single *harness.Process, stride int) (float64, error) {
	pair := [...]*harness.Process{peered, single}
	var ratios []float64
	for range hitRounds {
		var spent [len(pair)]float64
		tally := func(sign float64) error {
			for i, p := range pair {
				cpu, _, err := usage(p)
				if spent[i] += sign * cpu; err != nil {
					return err
				}
			}
			return nil
		}
		hit := func(c caller, i int) error { return c.expect(pair[i%2], good(i/2*stride%users), "cached_allow") }
		if err := errors.Join(tally(-1), r.load(2*hitsPerRound, hit), tally(1)); err != nil {
			return 0, err
		}
		ratios = append(ratios, spent[0]/spent[1])
	}
	return stats.Median(ratios), nil
}

func (r *rig) junk(tokens int) (score.Figures, error) {
	all, err := r.startPeers(instances)
	if err != nil {
		return nil, err
	}
	// sent measures the flooded instance over a stretch of time.
	sent := func(during func() error) (records, bytesPerSecond float64, err error) {
		before, beforeErr := all[0].ReadMetrics()
		began := time.Now()
		err = during()
		time.Sleep(3 * time.Second) // for the peers to ask
		after, afterErr := all[0].ReadMetrics()
		rise := func(name string) float64 {
			return after.Sum(name, "direction=sent") - before.Sum(name, "direction=sent")
		}
		return rise("breakwater_peer_records_total"), rise("breakwater_peer_bytes_total") / time.Since(began).Seconds(), errors.Join(err, beforeErr, afterErr)
	}
	control, _, err := sent(func() error {
		return r.load(1, func(c caller, _ int) error { return c.expect(all[0], good(0), "allowed") })
	})
	if err != nil || control < instances-1 {
		return nil, errors.Join(err, fmt.Errorf("one allow showed as %v records, so none would prove nothing", control))
	}
	_, idle, err := sent(func() error { return nil })
	if err != nil {
		return nil, err
	}
	flood := func(prefix string, n int, outcomes ...string) error {
		return r.load(n, func(c caller, i int) error { return c.expect(all[0], fmt.Sprint(prefix, i), outcomes...) })
	}
	// Junk is remembered in two ways, as denied and as turned away.
	figures := score.Figures{}
	n, flooded, err := sent(func() error {
		if err := flood("bad-", tokens/20, "denied"); err != nil {
			return err
		}
		figures[denied] = float64(r.hook.Calls() - 1)
		r.hook.Set(func(fakehook.Call) fakehook.Reply { return fakehook.Text(http.StatusNotFound, "") })
		return flood("worse-", tokens-tokens/20, "upstream_error", "circuit_open")
	})
	figures[records], figures[traffic] = n, flooded/idle
	return figures, err
}

func (r *rig) largeState() (score.Figures, error) {
	r.hook.Set(inGroups(largeGroups))
	figures := score.Figures{}
	for _, run := range []struct {
		measure score.Measure
		outcome string
	}{{saving, "allowed"}, {loading, "stale_allow"}} {
		p, err := r.start(alone)
		if err != nil {
			return figures, err
		}
		if err := r.load(largeUsers, func(c caller, i int) error { return c.expect(p, good(i), run.outcome) }); err != nil {
			return figures, err
		}
		// Each purge is a save.
		for range 3 {
			if err := purgeNobody(r.ctx, p); err != nil {
				return figures, err
			}
		}
		file, err := os.Stat(filepath.Join(p.Dir, "state", "allows"))
		if err != nil {
			return figures, err
		}
		figures[stateSize] = float64(file.Size()) / (1 << 20)
		if _, figures[run.measure], err = usage(p); err != nil {
			return figures, err
		}
		if err := p.Stop(); err != nil {
			return figures, err
		}
		r.hook.Set(fakehook.Broken)
	}
	return figures, nil
}

func purgeNobody(ctx context.Context, p *harness.Process) error {
	binary, err := harness.Binary()
	if err != nil {
		return err
	}
	return exec.CommandContext(ctx, binary, "purge", "--config", p.ConfigFile, "--user", "nobody").Run()
}
