// Package background runs the work that belongs to the process, not to the
// request that happened to start it.
package background

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"
)

// maxSpare is how many goroutines stay for more work. A new one must grow its
// stack twice to make a call, which costs a twentieth of a miss.
const maxSpare = 32

// Group is goroutines that end together.
type Group struct {
	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup
	// closing keeps work from growing while Close waits for it.
	closing sync.RWMutex
	// next hands work to a goroutine that has finished its own. spare counts those.
	next  chan func()
	spare atomic.Int32
}

// NewGroup returns an open group.
func NewGroup() *Group {
	g := &Group{next: make(chan func())}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g
}

// Context ends when the group is closed. All work must end with it.
func (g *Group) Context() context.Context { return g.ctx }

// Go starts work. What a straggler starts after Close ends at once, since the
// context has.
func (g *Group) Go(work func()) {
	g.closing.RLock()
	defer g.closing.RUnlock()
	if g.ctx.Err() != nil {
		go work()
		return
	}
	select {
	case g.next <- work:
	default:
		g.work.Go(func() {
			for work != nil {
				work()
				work = nil // or a body and its token would stay in memory while this waits
				work = g.await()
			}
		})
	}
}

// await returns more work, or nil if this goroutine should end.
func (g *Group) await() func() {
	defer g.spare.Add(-1)
	if g.spare.Add(1) > maxSpare {
		return nil
	}
	select {
	case work := <-g.next:
		return work
	case <-g.ctx.Done():
		return nil
	}
}

// Close ends the context and waits for the work.
func (g *Group) Close() {
	g.closing.Lock()
	g.cancel()
	g.closing.Unlock()
	g.work.Wait()
}

// ErrPanicked is what Contain leaves.
var ErrPanicked = errors.New("internal error; see Breakwater's log")

// Contain turns a panic into a failure of one review. It must be deferred
// directly. The value is not logged, since it could hold a token.
func Contain(log *zap.Logger, err *error) {
	if recover() != nil {
		log.Error("panic while handling a review", zap.Stack("stack"))
		*err = ErrPanicked
	}
}
