package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// lanes is how many reviews are in flight under load.
const lanes = 32

// subject is a newly started contender, with the users it has seen.
type subject struct {
	*contender.Proxy
	webhook *webhook
	client  *http.Client
	// Good tokens below users are the ones that repeat; from unused up, none has been sent.
	users  int
	unused atomic.Int64
}

// start fills a contender's cache with users. Its cap leaves room for every
// lane, and nothing expires during a run.
func (b *bench) start(ctx context.Context, name contender.Name, useTLS bool, users int) (*subject, error) {
	proxy, err := contender.Start(ctx, name, contender.Settings{
		Policy:   contender.Policy{MaxConcurrent: 2 * lanes, AllowTTL: 30 * time.Minute},
		Upstream: b.webhook.address,
		TLS:      useTLS,
	})
	if err != nil {
		return nil, err
	}
	s := &subject{Proxy: proxy, webhook: b.webhook, client: harness.NewClient(proxy.TLS)}
	// Lanes that start together would otherwise dial a connection each.
	s.client.Transport.(*http.Transport).MaxConnsPerHost = 1
	if err := s.addUsers(ctx, users); err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *subject) stop() {
	s.client.CloseIdleConnections()
	s.Stop()
}

// addUsers must come before any other use of new tokens.
func (s *subject) addUsers(ctx context.Context, n int) error {
	_, err := s.send(ctx, load{traffic: newUsers, lanes: lanes, count: n})
	s.users += n
	return err
}

func (s *subject) caches() bool { return s.Name == contender.Nginx || s.Name == contender.Breakwater }

type traffic int

const (
	knownUsers traffic = iota
	newUsers
	badTokens
)

// load is closed-loop. It ends after count reviews, or when lasts has passed if that is set.
type load struct {
	traffic traffic
	lanes   int
	count   int
	lasts   time.Duration
}

type sample struct {
	// latencies has one entry for each review, in microseconds.
	latencies []float64
	elapsed   time.Duration
	cpu       time.Duration
	// calls is how many of the reviews reached the webhook.
	calls int
}

func (s *subject) pick(t traffic, i int64) token {
	if t == knownUsers {
		// A prime stride visits every user, and neighbours far apart.
		return token{good: true, number: int(i * 7919 % int64(s.users))}
	}
	return token{good: t == newUsers, number: int(s.unused.Add(1) - 1)}
}

func (s *subject) send(ctx context.Context, l load) (sample, error) {
	cpuBefore, err := cpuTime(s.PID)
	if err != nil {
		return sample{}, err
	}
	callsBefore, start := s.webhook.calls.Load(), time.Now()
	sending := ctx
	if l.lasts > 0 {
		var cancel context.CancelFunc
		sending, cancel = context.WithTimeout(ctx, l.lasts)
		defer cancel()
		l.count = math.MaxInt
	}
	var sent atomic.Int64
	var wg sync.WaitGroup
	latencies, errs := make([][]float64, l.lanes), make([]error, l.lanes)
	for lane := range l.lanes {
		wg.Go(func() { latencies[lane], errs[lane] = s.lane(sending, l, &sent) })
	}
	wg.Wait()
	elapsed := time.Since(start)
	cpuAfter, err := cpuTime(s.PID)
	if err := cmp.Or(ctx.Err(), cmp.Or(errs...), err); err != nil {
		return sample{}, fmt.Errorf("%s: %w", s.Name.Title(), err)
	}
	return sample{
		latencies: slices.Concat(latencies...), elapsed: elapsed, cpu: cpuAfter - cpuBefore,
		calls: int(s.webhook.calls.Load() - callsBefore),
	}, nil
}

func (s *subject) lane(ctx context.Context, l load, sent *atomic.Int64) (latencies []float64, err error) {
	if l.count == 0 {
		return nil, nil
	}
	c, err := dial(s.Proxy, s.client)
	if err != nil {
		return nil, err
	}
	defer c.close()
	for i := sent.Add(1); i <= int64(l.count) && ctx.Err() == nil; i = sent.Add(1) {
		start := time.Now()
		if err := c.ask(s.pick(l.traffic, i)); err != nil {
			return nil, err
		}
		latencies = append(latencies, float64(time.Since(start).Nanoseconds())/1000)
	}
	return latencies, nil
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
	case l.traffic == knownUsers && s.caches():
		want = 0
	}
	if got.calls != want {
		return got, fmt.Errorf("%s: %d reviews cost %d calls, want %d", s.Name.Title(), len(got.latencies), got.calls, want)
	}
	return got, nil
}
