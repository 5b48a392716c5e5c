package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/breakwater/breakwater/test/internal/contender"
)

const (
	manyUsers       = 10 * users
	floodedUsers    = 1000
	statedBadTokens = 1_000_000
)

// scale sets two processes of each caching contender side by side, one with ten
// times the users of the other. Memory is Breakwater's alone: nginx keeps its
// cache in files.
func (b *bench) scale(ctx context.Context) ([]row, error) {
	few, many := newRow(fmt.Sprintf("CPU a hit, %d users, µs", users)), newRow(fmt.Sprintf("CPU a hit, %d users, µs", manyUsers))
	var growth []row
	for _, name := range b.contenders {
		if name == contender.HAProxy {
			continue
		}
		small, err := b.start(ctx, name, false, users)
		if err != nil {
			return nil, err
		}
		defer small.stop()
		large, err := b.start(ctx, name, false, users)
		if err != nil {
			return nil, err
		}
		defer large.stop()
		rows, err := grow(ctx, large)
		if err != nil {
			return nil, err
		}
		if name == contender.Breakwater {
			growth = rows
		}
		samples, err := b.alternate(ctx, []*subject{small, large}, b.load(knownUsers, lanes))
		if err != nil {
			return nil, err
		}
		for i := range b.rounds {
			few.add(name, cpuEach(samples[small][i]))
			many.add(name, cpuEach(samples[large][i]))
		}
	}
	return append([]row{few, many, many.over(few, "The second over the first").withTarget(1.2)}, growth...), nil
}

// grow takes a subject to manyUsers in two equal steps. Growth is linear if they
// cost about the same.
func grow(ctx context.Context, s *subject) ([]row, error) {
	var rows []row
	for _, step := range []int{0, (manyUsers - users) / 2, (manyUsers - users) / 2} {
		if err := s.addUsers(ctx, step); err != nil {
			return nil, err
		}
		resident, err := residentMiB(s.PID)
		if err != nil {
			return nil, err
		}
		rows = append(rows, oneFigure(fmt.Sprintf("Resident, %d users, MiB", s.users), s.Name, resident))
	}
	return rows, nil
}

func (b *bench) memory(ctx context.Context) ([]row, error) {
	idle := newRow("Idle, MiB").withTarget(30)
	for _, name := range b.contenders {
		s, err := b.start(ctx, name, false, 1)
		if err != nil {
			return nil, err
		}
		resident, err := residentMiB(s.PID)
		s.stop()
		if err != nil {
			return nil, err
		}
		idle.add(name, resident)
	}
	if !slices.Contains(b.contenders, contender.Breakwater) {
		return []row{idle}, nil
	}
	flooded, err := b.flood(ctx)
	return append([]row{idle}, flooded...), err
}

// flood is for Breakwater alone: HAProxy keeps nothing, and nginx would keep a
// file for each bad token.
func (b *bench) flood(ctx context.Context) ([]row, error) {
	s, err := b.start(ctx, contender.Breakwater, false, floodedUsers)
	if err != nil {
		return nil, err
	}
	defer s.stop()
	if _, err := s.turn(ctx, load{traffic: badTokens, lanes: lanes, count: b.badTokens}); err != nil {
		return nil, err
	}
	resident, err := residentMiB(s.PID)
	if err != nil {
		return nil, err
	}
	peak, err := peakMiB(s.PID)
	if err != nil {
		return nil, err
	}
	// A user who was evicted now costs a call.
	again, err := s.send(ctx, load{traffic: knownUsers, lanes: lanes, count: floodedUsers})
	if err != nil {
		return nil, err
	}
	after := oneFigure(fmt.Sprintf("%d users, after %d bad tokens, MiB", floodedUsers, b.badTokens), s.Name, resident)
	evicted := oneFigure("Users evicted", s.Name, float64(again.calls))
	if b.badTokens >= statedBadTokens {
		after, evicted = after.withTarget(64), evicted.withTarget(0)
	}
	return []row{after, oneFigure("Peak during that flood, MiB", s.Name, peak), evicted}, nil
}
