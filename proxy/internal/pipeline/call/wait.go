package call

import (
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
	// RefuseAt is set for a review whose failure can skip a policy. One that we have held
	// up is failed then, as our own doing, while its caller can still be told so.
	RefuseAt time.Time
}

// Await waits for done, which is ready when the call of req has ended. Its error says
// whose fault it is that the time ran out.
func (c *Caller) Await(ctx context.Context, done <-chan struct{}, req *breaker.Request, w Wait) error {
	timer := time.NewTimer(time.Until(earlier(earlier(w.Until, w.RefuseAt), w.Since.Add(breaker.Silence))))
	defer timer.Stop()
	for {
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			if !w.RefuseAt.IsZero() && time.Now().After(w.RefuseAt) {
				return ErrDeadline // kube-apiserver has timed out, and has not just lost interest
			}
			return context.Canceled
		case <-timer.C:
		}
		next, err := c.nextLook(req, w, time.Now())
		if err != nil {
			return err
		}
		timer.Reset(time.Until(next))
	}
}

// nextLook returns when to look at a wait again, or why it is over.
func (c *Caller) nextLook(req *breaker.Request, w Wait, now time.Time) (time.Time, error) {
	sent, isSent := req.Ticket.Sent()
	heldUp := !isSent || !w.RefuseAt.IsZero() && (sent.Sub(w.Since) > w.Until.Sub(w.Since)/50 || req.Ticket.HeldUp.Load())
	end := w.Until
	if heldUp {
		end = earlier(end, w.RefuseAt)
	}
	// A policy's review waits for a probe as a login does, so that it is not skipped once the webhook is back.
	open := c.Gate.State(req) != breaker.Closed
	if w.OnSilence {
		end = earlier(end, c.Gate.GivesUpAt(req, w.Since))
	} else if open && !isSent {
		end = earlier(end, w.Since.Add(c.Gate.Patience(req.Lane.Class)))
	}
	switch {
	case now.Before(end):
		return earlier(end, now.Add(lookEvery)), nil // a flood or an open circuit may end the wait sooner
	case !heldUp:
		return now, ErrDeadline
	case open:
		return now, breaker.ErrOpen
	default:
		return now, breaker.ErrQueueTimeout
	}
}

// earlier ignores a second time that is zero.
func earlier(a, b time.Time) time.Time {
	if !b.IsZero() && b.Before(a) {
		return b
	}
	return a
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
