package main

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/score"
)

// rig owns the files and processes of one measurement, so that nothing carries over to the next.
type rig struct {
	ctx      context.Context
	dir      string
	ca       *certs.CA
	cleanups []func()
}

func withRig(ctx context.Context, use func(*rig) error) error {
	dir, err := os.MkdirTemp("", "bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	r := &rig{ctx: ctx, dir: dir, ca: certs.NewCA("bench")}
	defer func() {
		for _, cleanup := range slices.Backward(r.cleanups) {
			cleanup()
		}
	}()
	return use(r)
}

func (r *rig) later(cleanup func()) { r.cleanups = append(r.cleanups, cleanup) }

func (r *rig) startProxy(c contender.Contender, s contender.Settings) (*contender.Proxy, error) {
	s.CA = r.ca
	p, err := c.Start(r.ctx, s)
	if err == nil {
		r.later(p.Stop)
	}
	return p, err
}

// launch starts this checkout's Breakwater, for a row that has no rival.
func (r *rig) launch(options harness.Options) (*harness.Process, error) {
	if options.Dir == "" {
		options.Dir = r.dir
	}
	p, err := harness.Launch(options)
	if err == nil {
		r.later(p.Kill)
	}
	return p, err
}

// row is a measurement that has the machine to itself.
type row struct {
	name, story string
	measure     func(*rig, *score.Scenario) error
}

func eachRow(all func(*bench) []row) func(context.Context, *bench) error {
	return func(ctx context.Context, b *bench) error {
		chosen, err := chooseRows(all(b), words(b.rows))
		for _, row := range chosen {
			if b.list {
				fmt.Printf("%-30s %s\n", row.name, row.story)
				continue
			}
			s, began := &score.Scenario{Name: row.name, Story: row.story}, time.Now()
			if err := withRig(ctx, func(r *rig) error { return row.measure(r, s) }); err != nil {
				s.Of(score.Breakwater).Error = err.Error()
			}
			if ctx.Err() != nil {
				return ctx.Err()
			}
			b.report(s)
			fmt.Printf("  (%v)\n", time.Since(began).Round(time.Second))
		}
		return err
	}
}

func chooseRows(all []row, patterns []string) ([]row, error) {
	matches := func(pattern string, r row) bool {
		matched, _ := path.Match(pattern, r.name) // A malformed pattern matches nothing.
		return matched || pattern == "all"
	}
	for _, pattern := range patterns {
		if !slices.ContainsFunc(all, func(r row) bool { return matches(pattern, r) }) {
			return nil, fmt.Errorf("%q names no row; -list shows them", pattern)
		}
	}
	return slices.DeleteFunc(all, func(r row) bool {
		return !slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, r) })
	}), nil
}
