// Package flight merges equal reviews into one call. Unlike singleflight it keeps
// nothing for a waiter, who may leave at any time, and a newcomer need not join a
// call that is already late.
package flight

import (
	"context"
	"sync"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
)

// Result is what a flight's waiters get. It is zero if the verdict turned up in the cache.
type Result struct {
	Verdict store.Verdict
	Err     error
}

// Flight is one shared call.
type Flight struct {
	Ticket breaker.Ticket

	key    cache.Key
	done   chan struct{}
	result Result
	// withdraw is nil for a flight that is worth sending with nobody waiting.
	withdraw context.CancelFunc
}

// Done is closed once Result may be read.
func (f *Flight) Done() <-chan struct{} { return f.done }

// Result is what the flight came to.
func (f *Flight) Result() Result { return f.result }

// askAgainAfter is how often kube-apiserver itself would send a review that hangs.
const askAgainAfter = 30 * time.Second

// Group is the flights under way. Its zero value is ready.
type Group struct {
	mu    sync.Mutex
	byKey map[cache.Key]*Flight
}

// Joined is a caller's place in a flight.
type Joined struct {
	*Flight
	// Lead is set for the caller who must make the call, and Land the flight. It ends
	// if every caller leaves before the call is sent.
	Lead context.Context
	// Late means that the review already had a call out that was late.
	Late bool
}

// Join returns the flight for a review. It is a new one if there is none, or if that
// was sent more than lateAfter ago and another may do better. A new one that is
// detached needs no caller.
func (g *Group) Join(key cache.Key, lateAfter time.Duration, detached bool) Joined {
	g.mu.Lock()
	defer g.mu.Unlock()
	joined := Joined{Flight: g.byKey[key]}
	leads := joined.Flight == nil
	if !leads {
		sent, ok := joined.Ticket.Sent()
		joined.Late = ok && time.Since(sent) >= lateAfter
		leads = joined.Late && (!joined.Ticket.Spent() || time.Since(sent) >= askAgainAfter)
	}
	if leads {
		if g.byKey == nil {
			g.byKey = map[cache.Key]*Flight{}
		}
		joined.Flight, joined.Lead = &Flight{key: key, done: make(chan struct{})}, context.Background()
		g.byKey[key] = joined.Flight
		if !detached {
			joined.Lead, joined.withdraw = context.WithCancel(joined.Lead)
		}
	}
	joined.Ticket.Callers.Add(1)
	return joined
}

// Leave must follow each Join. A call that nobody waits for is not sent.
func (g *Group) Leave(f *Flight) {
	g.mu.Lock()
	defer g.mu.Unlock()
	callers := f.Ticket.Callers.Add(-1)
	if _, sent := f.Ticket.Sent(); callers == 0 && !sent && f.withdraw != nil {
		f.withdraw()
		g.forget(f)
	}
}

// Land ends a flight. It must come after the verdict is stored, so that a
// newcomer finds either the flight or the entry.
func (g *Group) Land(f *Flight, result Result) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.forget(f)
	f.result = result
	close(f.done)
}

func (g *Group) forget(f *Flight) {
	if g.byKey[f.key] == f {
		delete(g.byKey, f.key)
	}
}

// Len is the number of flights under way.
func (g *Group) Len() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.byKey)
}
