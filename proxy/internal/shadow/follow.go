package shadow

import (
	"time"

	"github.com/breakwater/breakwater/breaker"
)

// follow is the call as enforcing would have made it.
func (r *Run) follow() {
	ctx, req := r.gate.work.Context(), r.call.Request
	req.Hold, req.Repeatable, req.Repeat = r.call.Target.Timeout, r.call.Review.Repeatable(), r.Repeat
	slot, err := r.gate.Acquire(ctx, req)
	if err != nil {
		r.predict(true)
		return
	}
	sent := time.Now()
	deadline := time.AfterFunc(time.Until(r.began.Add(r.call.LateAfter)), func() { r.predict(true) })
	defer deadline.Stop()
	late := time.AfterFunc(r.call.LateAfter, slot.Late)
	defer late.Stop()
	defer slot.Done(breaker.Neutral)

	select {
	case <-r.ended:
	case <-ctx.Done():
		return
	}
	rest := time.NewTimer(time.Until(sent.Add(r.took)))
	defer rest.Stop()
	select {
	case <-rest.C:
	case <-ctx.Done():
		return
	}
	slot.Done(r.said)
	failed := r.said == breaker.Failed || r.said == breaker.Unreachable
	r.predict(failed && !(r.retried && r.earlier.made+1 < r.call.Target.Attempts && r.gate.TakeRetry(req.Source)))
}
