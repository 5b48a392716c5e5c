package shadow

import (
	"time"

	"github.com/breakwater/breakwater/breaker"
)

// minStreak is how many answers in a row show that a blip is over.
const minStreak = 3

// history is the order in which one lane's real calls began and ended. Enforcing
// holds calls back while those before them hang, so some that hung in a blip would
// have been sent after it, and answered.
type history struct {
	begun uint64
	out   map[uint64]struct{}
	// The calls from first to last were all answered, the last of them so.
	first, last uint64
	took        time.Duration
	said        breaker.Result
}

func (h *history) begin() uint64 {
	if h.begun++; h.out == nil {
		h.out = map[uint64]struct{}{}
	}
	h.out[h.begun] = struct{}{}
	return h.begun
}

func (h *history) end(r *Run) {
	delete(h.out, r.number)
	if !r.answered() || r.number < h.last {
		return
	}
	if r.number != h.last+1 {
		h.first = r.number
	}
	h.last, h.took, h.said = r.number, r.took, r.said
}

// outlived reports whether a call still hangs beside its neighbour, while those sent
// since are answered.
func (h *history) outlived(number uint64) bool {
	hangs := func(n uint64) bool {
		_, out := h.out[n]
		return out
	}
	return hangs(number) && (hangs(number-1) || hangs(number+1)) && h.first > number && h.last-h.first+1 >= minStreak
}
