package worlds

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Decision is what kube-apiserver makes of a review.
type Decision int

const (
	// Undecided is an error or a time-out.
	Undecided Decision = iota
	// Granted is an allow.
	Granted
	// Rejected is a denial or a rejection, the webhook's or a proxy's own.
	Rejected
)

func (d Decision) String() string { return [...]string{"undecided", "granted", "rejected"}[d] }

// AskFunc puts one review through kube-apiserver. ctx ends when its user leaves.
type AskFunc func(ctx context.Context, r Review) Decision

// Try is one request of a client's.
type Try struct {
	Group Group
	Bad   bool
	// Arrived is when the client's first try was due. Took counts from At, when this
	// one was, so that a slow sender hides no delay.
	Arrived, At, Took time.Duration
	Decision          Decision
	// Left means that the user had gone before the decision came.
	Left bool
	// First and Last are among the client's tries.
	First, Last bool
}

// Served reports whether the user got in.
func (t Try) Served() bool { return t.Decision == Granted && !t.Left }

// Result is what the clients and the webhook saw.
type Result struct {
	World World
	Tries []Try
	Calls []Call
	// Peak is the most calls at the webhook at once, and ReplicaPeak at any one replica
	// from the world's Start on. TroublePeak is Peak from its Start to its End.
	Peak, ReplicaPeak, TroublePeak int
}

// Play starts the world's clock, sends its load, and waits for every client.
func (h *Webhook) Play(ctx context.Context, ask AskFunc) Result {
	h.mu.Lock()
	h.began = time.Now()
	h.mu.Unlock()
	tries := h.world.Load(ctx, ask)

	h.mu.Lock()
	defer h.mu.Unlock()
	result := Result{World: h.world, Tries: tries, Calls: slices.Clone(h.calls), Peak: h.peak, TroublePeak: h.troublePeak}
	for _, r := range h.replicas {
		result.ReplicaPeak = max(result.ReplicaPeak, r.peak)
	}
	return result
}

// Load is the clients' half of Play, for a caller that brings a webhook of its own.
func (w World) Load(ctx context.Context, ask AskFunc) []Try {
	began, arrivals := time.Now(), w.arrivals()
	tries := make([][]Try, len(arrivals))
	var clients sync.WaitGroup
	for i, a := range arrivals {
		sleep(ctx, a.at-time.Since(began))
		if ctx.Err() != nil {
			break
		}
		clients.Go(func() { tries[i] = w.client(ctx, began, a, ask) })
	}
	clients.Wait()
	return slices.Concat(tries...)
}

func (w World) client(ctx context.Context, began time.Time, a arrival, ask AskFunc) (tries []Try) {
	review, patience := w.review(a.id), w.Patience()
	stream := review.Stream
	for at := a.at; ; at = time.Since(began) {
		waiting, leave := context.WithTimeout(ctx, patience)
		try := Try{Group: stream.Group, Bad: stream.Bad, Arrived: a.at, At: at, First: tries == nil, Decision: ask(waiting, review)}
		leave()
		took := time.Since(began) - at
		try.Took, try.Left = min(took, patience), took > patience
		try.Last = try.Served() || len(tries)+1 >= stream.Tries || ctx.Err() != nil
		tries = append(tries, try)
		if try.Last {
			return tries
		}
		sleep(ctx, stream.Pause)
	}
}
