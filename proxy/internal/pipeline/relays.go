package pipeline

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/breakwater/breakwater/proxy/memory"
)

// maxRelays is how many observed calls may be out before late ones make way. Each
// costs about 60 KiB, and nothing else bounds them while the webhook stalls.
const maxRelays = 1536

// relays are the observed calls under way, oldest first.
type relays struct {
	mu  sync.Mutex
	out list.List
}

type relay struct {
	lateAt time.Time
	cancel context.CancelCauseFunc
}

// add gives up on the oldest call if there are too many and it is late. Turning the
// newcomer away instead would let stalling tokens keep good ones out.
func (r *relays) add(lateAt time.Time, cancel context.CancelCauseFunc) *list.Element {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.out.Len() >= maxRelays {
		if oldest := r.out.Front(); time.Now().After(oldest.Value.(relay).lateAt) {
			r.out.Remove(oldest).(relay).cancel(memory.ErrAtCapacity)
		}
	}
	return r.out.PushBack(relay{lateAt, cancel})
}

func (r *relays) remove(place *list.Element) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.out.Remove(place)
}
