// Package flight merges equal reviews into one call. Unlike singleflight it keeps
// nothing for a waiter, who may leave at any time, and it can tell a newcomer
// that the call is already late.
package flight

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/review"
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

	key    Key
	done   chan struct{}
	result Result
}

// Done is closed once Result may be read.
func (f *Flight) Done() <-chan struct{} { return f.done }

// Result is what the flight came to.
func (f *Flight) Result() Result { return f.result }

// Leave must follow each Join.
func (f *Flight) Leave() { f.Callers.Add(-1) }

// Group is the flights under way. Its zero value is ready.
type Group struct {
	mu    sync.Mutex
	byKey map[Key]*Flight
}

// Join returns the flight for a review. The leader must make the call and Land it.
func (g *Group) Join(key Key, lane breaker.Lane) (f *Flight, leader bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f, joined := g.byKey[key]
	if !joined {
		if g.byKey == nil {
			g.byKey = map[Key]*Flight{}
		}
		f = &Flight{Lane: lane, key: key, done: make(chan struct{})}
		g.byKey[key] = f
	}
	f.Callers.Add(1)
	return f, !joined
}

// Land ends a flight. It must come after the verdict is stored, so that a
// newcomer finds either the flight or the entry.
func (g *Group) Land(f *Flight, result Result) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.byKey, f.key)
	f.result = result
	close(f.done)
}

// Len is the number of flights under way.
func (g *Group) Len() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.byKey)
}
