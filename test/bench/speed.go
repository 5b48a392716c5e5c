package main

import (
	"context"
	"slices"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/stats"
)

// users is how many tokens repeat in a measure of hits.
const users = 5000

func (b *bench) hit(ctx context.Context) ([]row, error) {
	hits, err := b.compare(ctx, b.contenders, false, b.load(knownUsers, lanes))
	if err != nil {
		return nil, err
	}
	return []row{
		hits[0].row("CPU a hit (HAProxy has no cache), µs", cpuEach).withRatioTarget(1.1),
		hits[0].row("Reviews a second", perSecond),
	}, nil
}

func (b *bench) miss(ctx context.Context) ([]row, error) {
	misses, err := b.compare(ctx, b.contenders, false, b.load(newUsers, lanes))
	if err != nil {
		return nil, err
	}
	return []row{
		misses[0].row("CPU a miss, µs", cpuEach).withRatioTarget(1.25),
		misses[0].row("Reviews a second", perSecond),
	}, nil
}

func (b *bench) overTLS(ctx context.Context) ([]row, error) {
	got, err := b.compare(ctx, b.contenders, true, b.load(knownUsers, lanes), b.load(newUsers, lanes))
	if err != nil {
		return nil, err
	}
	return []row{got[0].row("CPU a hit, µs", cpuEach).withRatioTarget(1.5), got[1].row("CPU a miss, µs", cpuEach)}, nil
}

func (b *bench) latency(ctx context.Context) ([]row, error) {
	hit, miss := b.load(knownUsers, 1), b.load(newUsers, 1)
	hit.lasts, miss.lasts = b.round/2, b.round/2
	got, err := b.compare(ctx, slices.Concat(contender.Names{contender.None}, b.contenders), false, hit, miss)
	if err != nil {
		return nil, err
	}
	percentile := func(p float64) func(sample) float64 {
		return func(s sample) float64 { return stats.Percentile(s.latencies, p) }
	}
	return []row{
		got[0].row("A hit, whole, p50, µs", percentile(50)),
		got[0].row("A hit, whole, p99, µs", percentile(99)),
		got[1].row("Added to a miss, p50, µs", percentile(50)).less(contender.None),
		got[1].row("Added to a miss, p99, µs", percentile(99)).less(contender.None),
	}, nil
}

func (b *bench) load(t traffic, lanes int) load {
	return load{traffic: t, lanes: lanes, lasts: b.round}
}

// turns holds each contender's samples, one a round.
type turns map[contender.Name][]sample

// compare starts the contenders side by side and runs each load on them in
// turn. Hits must come before misses, which may push the users out.
func (b *bench) compare(ctx context.Context, names contender.Names, useTLS bool, loads ...load) ([]turns, error) {
	var subjects []*subject
	for _, name := range names {
		s, err := b.start(ctx, name, useTLS, users)
		if err != nil {
			return nil, err
		}
		defer s.stop()
		subjects = append(subjects, s)
	}
	var all []turns
	for _, l := range loads {
		samples, err := b.alternate(ctx, subjects, l)
		if err != nil {
			return nil, err
		}
		byName := turns{}
		for s, taken := range samples {
			byName[s.Name] = taken
		}
		all = append(all, byName)
	}
	return all, nil
}

// alternate rotates who goes first, so that drift in the machine falls on all alike.
func (b *bench) alternate(ctx context.Context, subjects []*subject, l load) (map[*subject][]sample, error) {
	samples := map[*subject][]sample{}
	for round := range b.rounds {
		for i := range subjects {
			s := subjects[(round+i)%len(subjects)]
			taken, err := s.turn(ctx, l)
			if err != nil {
				return nil, err
			}
			samples[s] = append(samples[s], taken)
		}
	}
	return samples, nil
}

func (t turns) row(label string, figure func(sample) float64) row {
	r := newRow(label)
	for name, samples := range t {
		for _, s := range samples {
			r.add(name, figure(s))
		}
	}
	return r
}

func cpuEach(s sample) float64 { return float64(s.cpu.Microseconds()) / float64(len(s.latencies)) }

func perSecond(s sample) float64 { return float64(len(s.latencies)) / s.elapsed.Seconds() }
