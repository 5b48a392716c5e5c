package main

import (
	"fmt"
	"slices"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/score"
	"github.com/breakwater/breakwater/test/internal/stats"
)

const (
	// users is how many tokens repeat in a measure of hits.
	users = 5000
	// mostOverOtherBuild bounds the CPU for a hit and a miss, as a multiple of each -against build's.
	mostOverOtherBuild = 1.10
)

func costRows(b *bench) []row {
	cpu := func(useTLS bool) func(*rig, *score.Scenario) error {
		return func(r *rig, s *score.Scenario) error { return b.compareCPU(r, s, useTLS) }
	}
	load := fmt.Sprintf("reviews of %d bytes, %d at once; median (least-most) of %d turns of %v", reviewSize, lanes, b.rounds, b.round)
	return []row{
		{"plain", "HTTP/1.1; " + load, cpu(false)},
		{"tls", "TLS and one HTTP/2 connection, as kube-apiserver calls; " + load, cpu(true)},
		{"latency", "one review at a time, over HTTP/1.1", b.compareLatency},
		{"scale", "ten times the users", b.scale},
		{"idle", "one review, then nothing", b.idle},
		{"flood", fmt.Sprintf("%d users, then %d bad tokens", floodedUsers, b.badTokens), b.flood},
		{"headers", fmt.Sprintf("peak memory beside %d clients with large unfinished headers", unfinishedClients), headers},
	}
}

func (b *bench) proxies() []contender.Contender {
	return b.among(contender.Nginx, contender.HAProxy, contender.Breakwater)
}

// sideBySide has the contenders take turns at hits and then at misses, which may push the users out.
func (b *bench) sideBySide(r *rig, contenders []contender.Contender, useTLS bool, lanes int, record func(what string, samples [][]sample)) error {
	var subjects []*subject
	for _, c := range contenders {
		s, err := r.startSubject(c, useTLS, users)
		if err != nil {
			return err
		}
		subjects = append(subjects, s)
	}
	for t, what := range []string{knownUsers: "a hit", newUsers: "a miss"} {
		samples, err := b.alternate(r.ctx, subjects, traffic(t), lanes)
		if err != nil {
			return err
		}
		record(what, samples)
	}
	return nil
}

// compareCPU takes each ratio within a round, so that drift cancels. HAProxy has no
// cache, so its hits are forwarded.
func (b *bench) compareCPU(r *rig, s *score.Scenario, useTLS bool) error {
	contenders := b.proxies()
	ours := slices.Index(contenders, contender.Contender{Name: contender.Breakwater})
	return b.sideBySide(r, contenders, useTLS, lanes, func(what string, samples [][]sample) {
		cpu := fmt.Sprintf("CPU for %s (µs)", what)
		s.Charted = append(s.Charted, cpu)
		for i, c := range contenders {
			addMedian(s.Of(c.Title()), cpu, each(samples[i], sample.cpuEach))
			addMedian(s.Of(c.Title()), fmt.Sprintf("reviews a second, each %s", what), each(samples[i], sample.perSecond))
		}
		for i, c := range contenders {
			if ours < 0 || i == ours {
				continue
			}
			name := fmt.Sprintf("CPU for %s ÷ %s", what, c.Title())
			addMedian(s.Of(score.Breakwater), name, cpuRatios(samples[ours], samples[i]))
			if c.Build != "" {
				s.Targets = append(s.Targets, score.Target{Figure: name, Bound: score.AtMost(mostOverOtherBuild)})
			}
		}
	})
}

func (b *bench) compareLatency(r *rig, s *score.Scenario) error {
	contenders := append([]contender.Contender{{Name: contender.None}}, b.proxies()...)
	return b.sideBySide(r, contenders, false, 1, func(what string, samples [][]sample) {
		for i, c := range contenders {
			for _, p := range []float64{50, 99} {
				percentile := func(s sample) float64 { return stats.Percentile(s.latencies, p) }
				addMedian(s.Of(c.Title()), fmt.Sprintf("%s, p%g (µs)", what, p), each(samples[i], percentile))
			}
		}
	})
}

// scale sets two processes of each caching contender side by side.
func (b *bench) scale(r *rig, s *score.Scenario) error {
	const ratio = "CPU for a hit, many users ÷ few"
	s.Targets = []score.Target{{Figure: ratio, Bound: score.AtMost(1.2)}}
	for _, c := range b.among(contender.Nginx, contender.Breakwater) {
		var pair []*subject
		for _, n := range []int{users, 10 * users} {
			started, err := r.startSubject(c, false, n)
			if err != nil {
				return err
			}
			used, err := usageOf(started.PID)
			if err != nil {
				return err
			}
			// nginx keeps its cache in files.
			if c.Name == contender.Breakwater {
				s.Of(c.Title()).Add(fmt.Sprintf("resident with %d users (MiB)", n), used.residentMiB)
			}
			pair = append(pair, started)
		}
		samples, err := b.alternate(r.ctx, pair, knownUsers, lanes)
		if err != nil {
			return err
		}
		addMedian(s.Of(c.Title()), ratio, cpuRatios(samples[1], samples[0]))
	}
	return nil
}

func (s sample) cpuEach() float64   { return s.cpu.Seconds() * 1e6 / float64(len(s.latencies)) }
func (s sample) perSecond() float64 { return float64(len(s.latencies)) / s.elapsed.Seconds() }

func each(samples []sample, figure func(sample) float64) (values []float64) {
	for _, s := range samples {
		values = append(values, figure(s))
	}
	return values
}

func cpuRatios(above, below []sample) (ratios []float64) {
	for i := range above {
		ratios = append(ratios, above[i].cpuEach()/below[i].cpuEach())
	}
	return ratios
}

func addMedian(r *score.Result, name string, rounds []float64) {
	r.Add(name, stats.Median(rounds), rounds...)
}
