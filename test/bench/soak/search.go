package soak

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/breakwater/breakwater/test/internal/score"
)

// marker is part of every token and credential in the run.
const marker = "s0akS3cr3t"

// place is somewhere that a token could show.
type place string

const (
	inReplies  place = "replies"
	inLog      place = "log"
	inMetrics  place = "metrics"
	inStatus   place = "status"
	inProbes   place = "probes"
	inState    place = "state file"
	inAudit    place = "audit file"
	inCommands place = "commands' output"
)

func places() []place {
	return []place{inReplies, inLog, inMetrics, inStatus, inProbes, inState, inAudit, inCommands}
}

// search looks for the marker, and keeps count of what it has looked through.
type search struct {
	found *findings

	mu      sync.Mutex
	scanned map[place]int
}

func (s *search) scan(where place, data []byte) {
	if at := bytes.Index(data, []byte(marker)); at >= 0 {
		s.found.add("a token showed in the "+string(where), "%q", data[max(0, at-200):min(len(data), at+100)])
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.scanned == nil {
		s.scanned = map[place]int{}
	}
	s.scanned[where] += len(data)
}

// record fails a place that was empty, since finding nothing there shows nothing.
func (s *search) record(results *score.Scenario) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, where := range places() {
		results.Record("searched for tokens: "+string(where)+" (bytes)", float64(s.scanned[where]), score.AtLeast(1))
	}
}

// findings counts each sort of problem, and keeps its first example.
type findings struct {
	mu        sync.Mutex
	byProblem map[string]*finding
}

type finding struct {
	count   int
	example string
}

func (f *findings) add(problem, format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byProblem == nil {
		f.byProblem = map[string]*finding{}
	}
	if f.byProblem[problem] == nil {
		f.byProblem[problem] = &finding{example: fmt.Sprintf(format, args...)}
	}
	f.byProblem[problem].count++
}

func (f *findings) err() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, problem := range slices.Sorted(maps.Keys(f.byProblem)) {
		found := f.byProblem[problem]
		err = errors.Join(err, fmt.Errorf("%s (%d times); first: %s", problem, found.count, found.example))
	}
	return err
}
