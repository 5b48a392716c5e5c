package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/flight"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
)

// share joins or starts the call for this review, and waits for it or the deadline.
func (x *exchange) share(ctx context.Context, history cache.History) (review.Answer, error) {
	if !x.counted || x.flow != breaker.Known && x.Budgets.Crowded() {
		return review.Answer{}, memory.ErrAtCapacity
	}
	q, left := x.question(history), x.timeLeft()
	// A call is lost once its caller has given up, unless the webhook is just slow.
	lostAt := time.Now().Add(max(left, time.Duration(x.lateLatency.Load())*5/4))
	f := x.flights.Join(flight.Key{Review: x.key, Epoch: q.origin.Epoch}, x.lane(), lostAt)
	defer f.Leave()
	if f.Leads {
		q.order = f.Order
		c, body := x.newCall(&f.Callers, history.Stale), x.body.HandOver()
		x.Work.Go(func() { q.flights.Land(f.Flight, q.fly(f.Flight, c, &body)) })
	}
	// A call that is already late has failed. It is worth waiting for only with
	// nothing to fall back on, and no open circuit to say that it is hopeless.
	if f.Replaced != nil && history.Stale || f.Overdue.Load() && (history.Stale || x.Caller.Gate.State(f.Lane) != breaker.Closed) {
		return review.Answer{}, errDeadline
	}
	if after := x.config.Cache.StaleAfter; x.refreshes && after < left {
		if answer, err := x.await(ctx, f, after, true); !errors.Is(err, errDeadline) {
			return answer, err
		}
		if now := x.cache().History(x.key, time.Now()); now.Stale && !now.FromPeer {
			return review.Answer{}, errRefreshing
		}
	}
	return x.await(ctx, f, x.timeLeft(), history.Stale)
}

// await takes the first verdict of a flight or of the one that it replaced.
func (x *exchange) await(ctx context.Context, f flight.Joined, limit time.Duration, hasStale bool) (review.Answer, error) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	err := errDeadline
	for current, replaced := f.Flight, f.Replaced; current != nil || replaced != nil; {
		var res flight.Result
		select {
		case <-current.Done():
			res, current = current.Result(), nil
			if err = res.Err; err == nil {
				err = errDeadline
			}
			if hasStale || errors.Is(err, breaker.ErrOpen) {
				replaced = nil
			}
		case <-replaced.Done():
			res, replaced = replaced.Result(), nil
		case <-timer.C:
			return review.Answer{}, errDeadline
		case <-ctx.Done():
			return review.Answer{}, context.Canceled
		}
		if res.Err == nil && (res.Answer.Verdict != review.Allow || !x.tooLateFor(res.Sent)) {
			return res.Answer, nil
		}
		if outcome, _ := classify(res.Err); outcome == event.UnbelievedDenial {
			return review.Answer{}, res.Err
		}
	}
	return review.Answer{}, err
}

// tooLateFor reports whether a caller joined a call so old that its allow, had it
// come at once and been cached, would have run out before the caller arrived.
func (x *exchange) tooLateFor(sent time.Time) bool {
	if sent.IsZero() { // answered from the cache
		return false
	}
	life := x.config.Cache.AllowTTL + x.config.Cache.StaleFor
	if x.review.Kind == review.AccessReview {
		life = x.config.Authorization.AllowTTL + x.config.Authorization.StaleFor
	}
	expiry := x.claims.Expiry
	return x.arrived.Sub(sent) > max(life, x.config.Deadline.Value) || expiry.After(sent) && !expiry.After(x.arrived)
}
