package flight

import (
	"sync"
	"time"
)

// Order tells the answer to a call that seemed lost from newer ones. The cache cannot:
// it may have evicted the newer verdict, or never have kept it.
type Order struct {
	// flights is under the group's lock.
	flights int

	mu     sync.Mutex
	newest time.Time
}

// Store runs store for the verdict of a call that went out at sent, and tells it
// whether a later call's has been stored. A nil Order knows of no other calls.
func (o *Order) Store(sent time.Time, store func(superseded bool)) {
	if o == nil {
		store(false)
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	superseded := sent.Before(o.newest)
	if store(superseded); !superseded {
		o.newest = sent
	}
}
