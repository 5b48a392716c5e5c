// Package flight merges equal reviews into one call. Unlike singleflight it keeps
// nothing for a waiter, who may leave at any time, and it can give up on a call
// that seems lost without giving up on its answer.
package flight

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/review"
)

// Key names a review. With the epoch in it, nobody who comes after a purge shares
// a call from before.
type Key struct {
	Review cache.Key
	Epoch  cache.Epoch
}

// Result is what a flight's waiters get.
type Result struct {
	Answer review.Answer
	// Sent is zero for an answer that came from the cache.
	Sent time.Time
	Err  error
}

// Flight is one shared call.
type Flight struct {
	Lane breaker.Lane
	// Callers counts those who still wait.
	Callers atomic.Int32
	// Overdue is set once the call has passed the deadline.
	Overdue atomic.Bool
	// Order is shared by all flights for the review that overlap.
	Order *Order

	key    Key
	done   chan struct{}
	result Result

	// These are under the group's lock.
	lostAt   time.Time
	replaced *Flight
	landed   bool
}

// Done is closed once Result may be read. For a nil flight it never is.
func (f *Flight) Done() <-chan struct{} {
	if f == nil {
		return nil
	}
	return f.done
}

// Result is what the flight came to.
func (f *Flight) Result() Result { return f.result }

// Leave must follow each Join.
func (f *Flight) Leave() { f.Callers.Add(-1) }

// Group is the flights under way. Its zero value is ready.
type Group struct {
	mu     sync.Mutex
	byKey  map[Key]*Flight
	orders map[cache.Key]*Order
}

// Joined is a caller's place in a flight.
type Joined struct {
	*Flight
	// Leads means that this caller must make the call, and Land the flight.
	Leads bool
	// Replaced is the flight that this one took over from, or nil. It may yet answer first.
	Replaced *Flight
}

// Join returns the flight for a review. A new one counts as lost from lostAt, and
// whoever comes after that leads another.
func (g *Group) Join(key Key, lane breaker.Lane, lostAt time.Time) Joined {
	g.mu.Lock()
	defer g.mu.Unlock()
	f := g.byKey[key]
	leads := f == nil || !time.Now().Before(f.lostAt)
	if leads {
		if g.byKey == nil {
			g.byKey, g.orders = map[Key]*Flight{}, map[cache.Key]*Order{}
		}
		order := g.orders[key.Review]
		if order == nil {
			order = new(Order)
			g.orders[key.Review] = order
		}
		order.flights++
		f = &Flight{Lane: lane, Order: order, key: key, done: make(chan struct{}), lostAt: lostAt, replaced: f}
		g.byKey[key] = f
	}
	f.Callers.Add(1)
	return Joined{f, leads, f.replaced}
}

// Land ends a flight. It must come after the verdict is stored, so that a
// newcomer finds either the flight or the entry.
func (g *Group) Land(f *Flight, result Result) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.byKey[f.key] != f:
	case result.Err != nil && f.replaced != nil && !f.replaced.landed:
		g.byKey[f.key] = f.replaced
	default:
		// After a verdict, nobody new may hear what an older call says.
		delete(g.byKey, f.key)
	}
	if f.Order.flights--; f.Order.flights == 0 {
		delete(g.orders, f.key.Review)
	}
	f.result, f.replaced, f.landed = result, nil, true
	close(f.done)
}

// Len is the number of flights under way.
func (g *Group) Len() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.byKey)
}
