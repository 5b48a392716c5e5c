package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/worlds"
)

const reviewPath = "/authenticate?timeout=30s"

// subject is a contender whose cost is measured, with the users it has seen.
type subject struct {
	*contender.Proxy
	hook *instantHook
	// client is nil for plain HTTP/1.1.
	client *http.Client
	// Good tokens below users are the ones that repeat; from unused up, none has been sent.
	users  int
	unused atomic.Int64
}

// startSubject fills a contender's cache with users. Its cap leaves room for every
// lane, and nothing expires during a run.
func (r *rig) startSubject(c contender.Contender, useTLS bool, users int) (*subject, error) {
	hook, err := r.startInstantHook(2)
	if err != nil {
		return nil, err
	}
	const allowTTL = 30 * time.Minute
	ours := worlds.Settings{MaxConcurrent: 2 * lanes, Webhook: []string{fmt.Sprintf("cache: {allowTTL: %v}", allowTTL)}}
	proxy, err := r.startProxy(c, contender.Settings{
		Upstreams: []string{hook.address}, TLS: useTLS, Webhook: ours.YAML(hook.url()), MaxConcurrent: ours.MaxConcurrent, AllowTTL: allowTTL,
	})
	if err != nil {
		return nil, err
	}
	s := &subject{Proxy: proxy, hook: hook, users: users}
	if useTLS {
		s.client = harness.NewClient(r.ca.ClientConfig(nil))
		// Lanes that start together would otherwise dial a connection each.
		s.client.Transport.(*http.Transport).MaxConnsPerHost = 1
	}
	_, err = s.turn(r.ctx, load{traffic: newUsers, lanes: lanes, count: users})
	return s, err
}

type traffic int

const (
	knownUsers traffic = iota
	newUsers
	badTokens
)

// load is closed-loop. It ends after count reviews, or else when lasts has passed.
type load struct {
	traffic      traffic
	lanes, count int
	lasts        time.Duration
}

type sample struct {
	// latencies has one entry for each review, in microseconds.
	latencies    []float64
	elapsed, cpu time.Duration
	// calls is how many of the reviews reached the webhook.
	calls int
}

func (s *subject) ask(c *caller, t traffic, i int) (err error) {
	// A prime stride visits every user, and neighbours far apart.
	sent := token{good: true, number: i * 7919 % s.users}
	if t != knownUsers {
		sent = token{good: t == newUsers, number: int(s.unused.Add(1) - 1)}
	}
	var got reply
	if s.client != nil {
		got, err = c.postHTTP2(s.client, s.URL+reviewPath, sent.review())
	} else {
		got, err = c.post(s.Address, reviewPath, sent.review())
	}
	if err != nil {
		return err
	}
	return sent.check(got)
}

func (s *subject) send(ctx context.Context, l load) (got sample, err error) {
	before, beforeErr := usageOf(s.PID)
	calls, began := s.hook.calls.Load(), time.Now()
	sending, cancel := context.WithTimeout(ctx, cmp.Or(l.lasts, time.Hour))
	defer cancel()
	var mu sync.Mutex
	err = inLanes(sending, l.lanes, cmp.Or(l.count, math.MaxInt), func(c *caller, i int) error {
		sent := time.Now()
		err := s.ask(c, l.traffic, i)
		took := time.Since(sent)
		mu.Lock()
		defer mu.Unlock()
		got.latencies = append(got.latencies, took.Seconds()*1e6)
		return err
	})
	got.elapsed, got.calls = time.Since(began), int(s.hook.calls.Load()-calls)
	after, afterErr := usageOf(s.PID)
	got.cpu = after.cpu - before.cpu
	if err := cmp.Or(ctx.Err(), err, beforeErr, afterErr); err != nil {
		return got, fmt.Errorf("%s: %w", s.Title(), err)
	}
	return got, nil
}

// turn is a send whose hits must all be hits, and whose misses all misses.
func (s *subject) turn(ctx context.Context, l load) (sample, error) {
	got, err := s.send(ctx, l)
	want := len(got.latencies)
	switch {
	case err != nil:
		return got, err
	case want == 0:
		return got, errors.New("no review finished in a turn; raise -round")
	case l.traffic == knownUsers && (s.Name == contender.Nginx || s.Name == contender.Breakwater):
		want = 0
	}
	if got.calls != want {
		return got, fmt.Errorf("%s: %d reviews cost %d calls, want %d", s.Title(), len(got.latencies), got.calls, want)
	}
	return got, nil
}

// alternate gives each subject one sample a round. It rotates who goes first, so that
// drift in the machine falls on all alike.
func (b *bench) alternate(ctx context.Context, subjects []*subject, t traffic, lanes int) ([][]sample, error) {
	samples := make([][]sample, len(subjects))
	for round := range b.rounds {
		for offset := range subjects {
			i := (round + offset) % len(subjects)
			taken, err := subjects[i].turn(ctx, load{traffic: t, lanes: lanes, lasts: b.round})
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], taken)
		}
	}
	return samples, nil
}
