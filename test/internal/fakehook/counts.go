package fakehook

import (
	"net"
	"net/http"
)

// maxCountedTokens keeps a flood of distinct tokens from growing without bound.
const maxCountedTokens = 100_000

// counts is guarded by Hook.mu.
type counts struct {
	stats   Stats
	byToken map[string]int
	last    Call
}

// Stats is what the webhook has seen.
type Stats struct {
	Calls int
	// InFlight counts calls that are with a worker or waiting for one, whether
	// or not their client is still there. Peak is its highest value.
	InFlight int
	Peak     int
	// Connections counts all that were accepted; Open those not yet closed.
	Connections int
	Open        int
}

// Stats reads every count at one instant.
func (h *Hook) Stats() Stats {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.stats
}

// Calls is the number of calls received.
func (h *Hook) Calls() int { return h.Stats().Calls }

// InFlight is the number of calls received and not yet answered.
func (h *Hook) InFlight() int { return h.Stats().InFlight }

// Peak is the most calls that were in flight at once.
func (h *Hook) Peak() int { return h.Stats().Peak }

// ResetPeak starts a new measurement from the calls now in flight.
func (h *Hook) ResetPeak() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stats.Peak = h.stats.InFlight
}

// CallsFor is the number of calls for one of the first 100,000 distinct tokens.
func (h *Hook) CallsFor(token string) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.byToken[token]
}

// Last is the latest call received.
func (h *Hook) Last() Call {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.last
}

func (h *Hook) enter(call Call) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.last = call
	h.stats.Calls++
	h.stats.InFlight++
	h.stats.Peak = max(h.stats.Peak, h.stats.InFlight)
	if h.byToken[call.Token] > 0 || len(h.byToken) < maxCountedTokens {
		h.byToken[call.Token]++
	}
}

func (h *Hook) leave() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stats.InFlight--
}

func (h *Hook) countConnection(_ net.Conn, state http.ConnState) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch state {
	case http.StateNew:
		h.stats.Connections++
		h.stats.Open++
	case http.StateClosed, http.StateHijacked:
		h.stats.Open--
	case http.StateActive, http.StateIdle:
	}
}
