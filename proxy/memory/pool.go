package memory

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// Pool is the room for all that requests hold.
type Pool struct {
	mu                                        sync.Mutex
	free                                      int64
	requests, calls, bodies, waiting, replies use
	// waiters are in order of arrival.
	waiters []*waiter
}

// use is one kind of thing that is held, by all webhooks together.
type use struct {
	ceiling, used int64
	// multiple is how many times the room left one budget may hold.
	multiple int64
}

type waiter struct {
	budget  *Budget
	size    int64
	granted chan struct{}
}

// NewPool returns an empty pool of the limit's share.
func NewPool(limit Limit) *Pool {
	size := limit.Held()
	return &Pool{
		free:     size,
		requests: use{ceiling: size, multiple: 15},
		calls:    use{ceiling: size, multiple: 15},
		bodies:   use{ceiling: size * 45 / 100, multiple: 3},
		replies:  use{ceiling: size * 30 / 100, multiple: 3},
		waiting:  use{ceiling: size * 10 / 100, multiple: 3},
	}
}

// Budgets are one webhook's. Each step of a review has its own, so that reviews
// which fill one step can still finish.
type Budgets struct {
	// Requests is for goroutines, buffers and small bodies, and Calls for the same on the webhook's side.
	Requests, Calls *Budget
	// Bodies is for large bodies, and Waiting for what has come of those that wait for room.
	Bodies, Waiting *Budget
	Replies         *Budget
}

// Budgets returns empty budgets for one more webhook.
func (p *Pool) Budgets() Budgets {
	of := func(u *use) *Budget { return &Budget{pool: p, use: u} }
	return Budgets{Requests: of(&p.requests), Calls: of(&p.calls), Bodies: of(&p.bodies), Waiting: of(&p.waiting), Replies: of(&p.replies)}
}

// Crowded reports that what room is left is kept for known users.
func (b Budgets) Crowded() bool { return b.Requests.Over(3) }

// grant lets a body pass an earlier one that does not fit: it must not wait behind
// a larger one, or behind another webhook's.
func (p *Pool) grant() {
	p.waiters = slices.DeleteFunc(p.waiters, func(w *waiter) bool {
		taken := w.budget.take(w.size, 0)
		if taken {
			close(w.granted)
		}
		return taken
	})
}

// ErrAtCapacity means that a budget has no room.
var ErrAtCapacity = errors.New("too many requests or bytes are held at once")

// Budget is the bytes that one webhook holds for one use.
type Budget struct {
	pool *Pool
	use  *use
	used int64
}

// Claim is bytes taken from a budget. The zero Claim holds none.
type Claim struct {
	budget *Budget
	size   int64
}

// Used is how much is taken now.
func (b *Budget) Used() int64 {
	b.pool.mu.Lock()
	defer b.pool.mu.Unlock()
	return b.used
}

// Over reports whether the budget holds more than a multiple of the room that is left.
func (b *Budget) Over(multiple int64) bool {
	b.pool.mu.Lock()
	defer b.pool.mu.Unlock()
	return b.used > multiple*b.room()
}

func (b *Budget) room() int64 { return min(b.pool.free, b.use.ceiling-b.use.used) }

// take adds to a claim that holds own already. A claim that is alone on its budget
// needs only to fit.
func (b *Budget) take(size, own int64) bool {
	left := b.room() - size
	if left < 0 || b.used-own > b.use.multiple*left {
		return false
	}
	b.add(size)
	return true
}

func (b *Budget) add(size int64) {
	b.used += size
	b.use.used += size
	b.pool.free -= size
}

// Claim returns an empty claim on the budget.
func (b *Budget) Claim() Claim { return Claim{budget: b} }

// Size is how much the claim holds.
func (c *Claim) Size() int64 { return c.size }

// Grow raises the claim to a size, or returns ErrAtCapacity. A size past the ceiling
// counts as the ceiling: a body that limits.maxBodySize admits must fit, if only alone.
func (c *Claim) Grow(size int64) error {
	size = min(size, c.budget.use.ceiling)
	if size <= c.size {
		return nil
	}
	c.budget.pool.mu.Lock()
	defer c.budget.pool.mu.Unlock()
	taken := c.budget.take(size-c.size, c.size)
	if !taken {
		return ErrAtCapacity
	}
	c.size = size
	return nil
}

// Await is Grow, waiting for room while ctx lasts. The claim must be empty, since
// claims that waited while holding room could all be waiting for each other.
func (c *Claim) Await(ctx context.Context, size int64) error {
	pool, w := c.budget.pool, &waiter{c.budget, min(size, c.budget.use.ceiling), make(chan struct{})}
	pool.mu.Lock()
	pool.waiters = append(pool.waiters, w)
	pool.grant()
	pool.mu.Unlock()
	select {
	case <-w.granted:
	case <-ctx.Done():
	}
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if i := slices.Index(pool.waiters, w); i >= 0 {
		pool.waiters = slices.Delete(pool.waiters, i, i+1)
		return ErrAtCapacity
	}
	c.size = w.size
	return nil
}

// Release gives back all that the claim holds. It may be called again.
func (c *Claim) Release() {
	if c.size == 0 {
		return
	}
	c.budget.pool.mu.Lock()
	defer c.budget.pool.mu.Unlock()
	c.budget.add(-c.size)
	c.size = 0
	c.budget.pool.grant()
}
