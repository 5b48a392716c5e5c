package proxy

import (
	"errors"
	"io"
	"sync/atomic"
)

// What one webhook may hold in memory at once.
const (
	maxHeldRequests = 8192
	// Past maxHeldStrangers only known users may wait, so that a crowd on one
	// merged call cannot shut the door on them.
	maxHeldStrangers = 6144
	maxHeldBytes     = 64 << 20

	// A body up to smallBody is paid for by the request count alone, so that large
	// admission reviews never crowd out tokens.
	smallBody    = 16 << 10
	maxCacheable = 1 << 20
	maxBody      = 20 << 20
)

// door bounds what is held. Replies have a budget of their own: requests that
// fill theirs must still be able to finish.
type door struct {
	requests        atomic.Int64
	bodies, replies budget
}

// enter must be paired with leave if it succeeds.
func (d *door) enter() bool {
	for held := d.requests.Load(); held < maxHeldRequests; held = d.requests.Load() {
		if d.requests.CompareAndSwap(held, held+1) {
			return true
		}
	}
	return false
}

func (d *door) leave() { d.requests.Add(-1) }

func (d *door) crowded() bool { return d.requests.Load() > maxHeldStrangers }

type budget struct{ used atomic.Int64 }

// payload is bytes read from a peer, and what they cost a budget.
type payload struct {
	data   []byte
	budget *budget
	cost   int64
}

// release gives back the cost. It may be called again.
func (p *payload) release() {
	if p.cost > 0 {
		p.budget.used.Add(-p.cost)
		p.cost = 0
	}
}

// handOver moves the duty to release to the copy it returns.
func (p *payload) handOver() payload {
	moved := *p
	p.cost = 0
	return moved
}

// read takes in a body of the declared size, or -1 if that is unknown. On an
// error the payload holds what was read, which is the first bytes even of a body
// that is refused, and must still be released.
func (b *budget) read(r io.Reader, declared int64, limit int) (payload, error) {
	// The spare byte is where the end of the body shows, or the excess.
	size := min(declared, smallBody) + 1
	if declared < 0 {
		size = 2 << 10
	}
	p := payload{data: make([]byte, 0, size), budget: b}
	for {
		n, err := r.Read(p.data[len(p.data):cap(p.data)])
		p.data = p.data[:len(p.data)+n]
		switch {
		case len(p.data) > limit:
			return p, errTooLarge
		case errors.Is(err, io.EOF):
			return p, nil
		case err != nil:
			return p, err
		case len(p.data) < cap(p.data):
			continue
		case declared > int64(limit):
			return p, errTooLarge
		}
		if size = declared; size < int64(len(p.data)) {
			size = int64(min(2*len(p.data), limit))
		}
		if err := p.grow(size); err != nil {
			return p, err
		}
	}
}

func (p *payload) grow(size int64) error {
	if size > smallBody {
		more := size - p.cost
		if p.budget.used.Add(more) > maxHeldBytes {
			p.budget.used.Add(-more)
			return errAtCapacity
		}
		p.cost = size
	}
	p.data = append(make([]byte, 0, size+1), p.data...)
	return nil
}
