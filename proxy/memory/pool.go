package memory

import (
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
