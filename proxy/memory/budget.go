package memory

import (
	"context"
	"errors"
	"slices"
)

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
