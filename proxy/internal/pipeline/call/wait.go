package call

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/background"
)

// ErrDeadline is a call that went out, and had no answer in the time that its caller had.
var ErrDeadline = errors.New("the webhook did not answer within the deadline")

// Wait is how long one caller waits for a call.
type Wait struct {
	// Since is when the caller came, and Until when it stops waiting at the latest.
	Since, Until time.Time
	// OnSilence ends the wait sooner if the webhook is silent.
	OnSilence bool
	// RefuseAt is set for a review whose failure can skip a policy. One that we have held up is
	// failed then, by Until at the latest, as our own doing, while its caller can still be told so.
	RefuseAt time.Time
}

// Await waits for done, which is ready when the call of req has ended. Its error says
// whose fault it is that the time ran out.
func (c *Caller) Await(ctx context.Context, done <-chan struct{}, req *breaker.Request, w Wait) error {
	pause := min(time.Until(cmp.Or(w.RefuseAt, w.Until)), breaker.Silence-time.Since(w.Since))
	for {
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			if !w.RefuseAt.IsZero() && time.Now().After(w.RefuseAt) {
				return ErrDeadline // kube-apiserver has timed out, and has not just lost interest
			}
			return context.Canceled
		case <-time.After(pause):
		}
		left, cause := c.timeLeft(req, w)
		if left <= 0 {
			return cause
		}
		pause = min(left, lookEvery) // a flood or an open circuit may end the wait sooner
	}
}

// timeLeft returns how much longer a wait may last as things stand, and what to blame then.
func (c *Caller) timeLeft(req *breaker.Request, w Wait) (time.Duration, error) {
	sent, isSent := req.Ticket.Sent()
	heldUp := !isSent || !w.RefuseAt.IsZero() && (sent.Sub(w.Since) > w.Until.Sub(w.Since)/50 || req.Ticket.HeldUp.Load())
	left, cause := time.Until(w.Until), ErrDeadline
	if heldUp {
		left, cause = time.Until(cmp.Or(w.RefuseAt, w.Until)), breaker.ErrQueueTimeout
	}
	open := c.Gate.State(req) != breaker.Closed
	if heldUp && open {
		cause = breaker.ErrOpen
	}
	if w.OnSilence {
		left = min(left, time.Until(c.Gate.GivesUpAt(req, w.Since)))
	} else if open && !isSent {
		// A policy's review waits for a probe as a login does, so that it is not skipped once the webhook is back.
		left = min(left, c.Gate.Patience(req.Lane.Class)-time.Since(w.Since))
	}
	return left, cause
}

// Ask makes a call for a single caller, and waits for it. Once the wait is over no
// attempt is sent, but one that is out goes on. ended runs when the call has.
func (c *Caller) Ask(ctx context.Context, call Call, w Wait, ended func()) (Result, error) {
	call.Ticket = new(breaker.Ticket)
	call.Ticket.Callers.Store(1)
	defer call.Ticket.Callers.Store(0)
	waiting, leave := context.WithCancel(ctx)
	defer leave()

	var res Result
	done := make(chan struct{})
	c.Work.Go(func() {
		defer func() {
			ended()
			select { // exactly one side ends up holding the reply
			case done <- struct{}{}:
			case <-waiting.Done():
				res.Held.Release()
			}
		}()
		defer background.Contain(c.Log, &res.err)
		res, _ = c.Do(waiting, call) // the result holds its error too
	})
	err := c.Await(ctx, done, &call.Request, w)
	if err != nil {
		return Result{}, err
	}
	return res, res.err
}
