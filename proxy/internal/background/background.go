// Package background runs the work that belongs to the process, not to the
// request that happened to start it.
package background

import (
	"context"
	"errors"
	"sync"

	"go.uber.org/zap"
)

// Group is goroutines that end together.
type Group struct {
	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup
	// closing keeps work from growing while Close waits for it.
	closing sync.RWMutex
}

// NewGroup returns an open group.
func NewGroup() *Group {
	g := new(Group)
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
	g.work.Go(work)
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
