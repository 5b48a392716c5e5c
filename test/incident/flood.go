package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/breakwater/breakwater/test/internal/gunicorn"
	"github.com/breakwater/breakwater/test/internal/score"
	"github.com/breakwater/breakwater/test/internal/tools"
)

const (
	nodes             = 100
	badPerSecond      = 30
	loginsPerSecond   = 2
	controlsPerSecond = 10
	// recoveryLimit is how long after an outage we go on waiting for a login.
	recoveryLimit = time.Minute
)

// flood is the incident's open-loop load: each node once a second, bad tokens,
// and new users logging in. No request waits for an earlier one.
type flood struct {
	webhook  gunicorn.Behaviour
	badToken func(i int) string
	lasts    time.Duration
	// afterBurst puts a burst of logins just before the flood.
	afterBurst bool
}

func (f flood) play(ctx context.Context, r *rig) (score.Figures, error) {
	if err := authenticateNodes(ctx, r); err != nil {
		return nil, err
	}
	var before score.Figures
	if f.afterBurst {
		burst, err := newcomers{webhook: gunicorn.Behaviour{AllowAfter: 100 * time.Millisecond}, users: 200, first: 10_000}.play(ctx, r)
		if err != nil {
			return nil, err
		}
		before = score.Figures{burstFirstTry: burst[loginsFirstTry], burstPeak: float64(r.webhook.Calls().Peak)}
	}
	if err := r.webhook.Set(f.webhook); err != nil {
		return nil, err
	}

	var rec record
	var requests sync.WaitGroup
	defer requests.Wait()
	loading, stopLoad := context.WithCancel(ctx)
	defer stopLoad()
	start := time.Now()
	end := start.Add(f.lasts)
	outage := f.webhook.Outage > 0
	recovered := make(chan time.Time, 1)

	// After an outage the load goes on, as it would in life, until a login works.
	// Only requests that fall due before the end are counted.
	every := func(perSecond int, send func(ctx context.Context, i int, due time.Time, rec *record)) {
		requests.Go(func() {
			for i := 0; ; i++ {
				due := start.Add(time.Duration(i) * time.Second / time.Duration(perSecond))
				switch counted := due.Before(end); {
				case counted && tools.SleepUntil(ctx, due):
					requests.Go(func() { send(ctx, i, due, &rec) })
				case !counted && outage && tools.SleepUntil(loading, due):
					requests.Go(func() { send(loading, i, due, new(record)) })
				default:
					return
				}
			}
		})
	}
	every(nodes, func(ctx context.Context, i int, due time.Time, rec *record) {
		rec.addNode(r.try(ctx, nodeToken(i%nodes), due))
	})
	every(badPerSecond, func(ctx context.Context, i int, due time.Time, rec *record) {
		rec.addBad(r.try(ctx, f.badToken(i), due))
	})
	every(controlsPerSecond, func(ctx context.Context, _ int, due time.Time, rec *record) {
		rec.addControl(r.try(ctx, r.adminToken, due))
	})
	every(loginsPerSecond, func(ctx context.Context, i int, _ time.Time, rec *record) {
		l := r.logIn(ctx, i)
		rec.addLogin(l)
		if l.ok {
			select {
			case recovered <- time.Now():
			default:
			}
		}
	})

	if !tools.SleepUntil(ctx, end) {
		return nil, ctx.Err()
	}
	var after score.Figures
	if outage {
		var err error
		if after, err = awaitRecovery(ctx, r, recovered); err != nil {
			return nil, err
		}
	}
	stopLoad()
	requests.Wait()
	measured := rec.figures()
	maps.Copy(measured, before)
	if outage {
		// Nobody new can get in while the webhook is down; recovery says when they could.
		delete(measured, loginsFirstTry)
		delete(measured, loginsInTheEnd)
		maps.Copy(measured, after)
	}
	return measured, rec.fault()
}

// awaitRecovery ends the outage and times the first login that works. It gives
// no figure if none does within recoveryLimit.
func awaitRecovery(ctx context.Context, r *rig, recovered <-chan time.Time) (score.Figures, error) {
	ended := time.Now()
	if err := r.webhook.Set(gunicorn.Healthy()); err != nil {
		return nil, err
	}
	select {
	case at := <-recovered:
		if at.Before(ended) {
			return nil, errors.New("a new user got in while the webhook was denying everyone")
		}
		return score.Figures{recovery: at.Sub(ended).Seconds()}, nil
	case <-time.After(recoveryLimit):
		return nil, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// authenticateNodes stays under every contender's cap, since nginx has no queue.
func authenticateNodes(ctx context.Context, r *rig) error {
	const lanes = 5
	errs := make([]error, nodes)
	var wg sync.WaitGroup
	for lane := range lanes {
		wg.Go(func() {
			for i := lane; i < nodes; i += lanes {
				errs[i] = r.try(ctx, nodeToken(i), time.Now()).err
			}
		})
	}
	wg.Wait()
	if err := cmp.Or(errs...); err != nil {
		return fmt.Errorf("a node could not authenticate before the incident: %w", err)
	}
	return nil
}

func nodeToken(i int) string { return gunicorn.Token(fmt.Sprint("system:node:node-", i)) }

// newcomers all log in at the same moment, with no other load.
type newcomers struct {
	webhook gunicorn.Behaviour
	// users is how many they are, and first the number of the first.
	users, first int
}

func (n newcomers) play(ctx context.Context, r *rig) (score.Figures, error) {
	if err := r.webhook.Set(n.webhook); err != nil {
		return nil, err
	}
	var rec record
	var logins sync.WaitGroup
	for i := range n.users {
		logins.Go(func() { rec.addLogin(r.logIn(ctx, n.first+i)) })
	}
	logins.Wait()
	return rec.figures(), nil
}
