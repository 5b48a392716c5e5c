package memory

import (
	"bytes"
	"errors"
	"io"
)

// Payload is bytes read from a connection, and what they cost a budget.
type Payload struct {
	Data   []byte
	budget *Budget
	cost   int64
}

// Release gives back the cost. It may be called again.
func (p *Payload) Release() {
	if p.cost > 0 {
		p.budget.Release(p.cost)
		p.cost = 0
	}
}

// HandOver moves the duty to release to the copy it returns.
func (p *Payload) HandOver() Payload {
	moved := *p
	p.cost = 0
	return moved
}

// Read takes in a body of the declared size, or -1 if that is unknown. On an
// error the payload holds what was read, which is the first bytes even of a body
// that is refused, and must still be released.
func (b *Budget) Read(r io.Reader, declared int64, limit int) (Payload, error) {
	// The spare byte is where the end of the body shows, or the excess.
	size := min(declared, SmallBody) + 1
	if declared < 0 {
		size = 2 << 10
	}
	p := Payload{Data: make([]byte, 0, size), budget: b}
	for {
		n, err := r.Read(p.Data[len(p.Data):cap(p.Data)])
		p.Data = p.Data[:len(p.Data)+n]
		switch {
		case len(p.Data) > limit:
			return p, ErrTooLarge
		case errors.Is(err, io.EOF):
			return p, nil
		case err != nil:
			return p, err
		case len(p.Data) < cap(p.Data):
			continue
		case declared > int64(limit):
			return p, ErrTooLarge
		}
		if size = declared; size < int64(len(p.Data)) {
			size = int64(min(2*len(p.Data), limit))
		}
		if err := p.grow(size); err != nil {
			return p, err
		}
	}
}

func (p *Payload) grow(size int64) error {
	if size > SmallBody {
		// A body that limits.maxBodySize admits must fit, if only alone.
		cost := min(size, MaxBytes)
		if !p.budget.Take(cost - p.cost) {
			return ErrAtCapacity
		}
		p.cost = cost
	}
	p.Data = append(make([]byte, 0, size+1), p.Data...)
	return nil
}

// Rejoin puts what was read of a body back before the rest.
func (p *Payload) Rejoin(rest io.ReadCloser) io.ReadCloser {
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(p.Data), rest), rest}
}
