package memory

import (
	"bytes"
	"errors"
	"io"
)

const (
	// HeadSize is how much of a body or a reply is paid for by its request or its call.
	HeadSize = 16 << 10
	// MaxCacheable bounds the reviews whose verdicts are kept, and any TokenReview.
	MaxCacheable = 1 << 20
	// Window is the most that can arrive of an HTTP/2 body that is not being read.
	Window = 128 << 10
)

// ErrTooLarge means that a body goes on past the limit.
var ErrTooLarge = errors.New("the body is over the size limit")

// Payload is bytes read from a connection, and what they cost a budget.
type Payload struct {
	Data []byte
	Claim
}

// HandOver moves the duty to release to the copy it returns.
func (p *Payload) HandOver() Payload {
	moved := *p
	p.size = 0
	return moved
}

// Fill reads on to the end of a body of the declared size, or -1 if that is unknown.
// On an error the payload holds what was read, and Fill may be called again with a
// higher limit. Up to HeadSize it needs no Claim.
func (p *Payload) Fill(r io.Reader, declared int64, limit int) error {
	for len(p.Data) <= limit {
		if len(p.Data) == cap(p.Data) {
			err := p.extend(declared, limit)
			if err != nil {
				return err
			}
		}
		n, err := r.Read(p.Data[len(p.Data):cap(p.Data)])
		p.Data = p.Data[:len(p.Data)+n]
		if errors.Is(err, io.EOF) && len(p.Data) <= limit {
			return nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
	}
	return ErrTooLarge
}

// extend trusts a declared size only once the head has come.
func (p *Payload) extend(declared int64, limit int) error {
	size := declared
	switch held := int64(len(p.Data)); {
	case declared < held:
		size = min(max(2*held, 2<<10), int64(limit))
	case held == 0:
		size = min(declared, HeadSize)
	case declared > int64(limit):
		return ErrTooLarge
	}
	if size > HeadSize {
		err := p.Grow(size)
		if err != nil {
			return err
		}
	}
	// The spare byte is where the end of the body shows, or the excess.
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
