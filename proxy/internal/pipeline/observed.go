package pipeline

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/breakwater/breakwater/proxy/memory"
)

// observedLogins are the token reviews being relayed, oldest first. Anyone can cause
// one, and in observe mode only memory bounds them while the webhook hangs.
type observedLogins struct {
	mu  sync.Mutex
	out list.List
}

type observedLogin struct {
	lateAt time.Time
	cancel context.CancelCauseFunc
}

func (l *observedLogins) add(lateAt time.Time, cancel context.CancelCauseFunc) *list.Element {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.out.PushBack(observedLogin{lateAt, cancel})
}

func (l *observedLogins) remove(place *list.Element) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.out.Remove(place)
}

// endOldestLate makes room for a newcomer. Turning that away instead would let tokens
// that hang keep good ones out.
func (l *observedLogins) endOldestLate() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if oldest := l.out.Front(); oldest != nil && time.Now().After(oldest.Value.(observedLogin).lateAt) {
		l.out.Remove(oldest).(observedLogin).cancel(memory.ErrAtCapacity)
	}
}
