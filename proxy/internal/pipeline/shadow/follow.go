package shadow

import (
	"context"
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
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	slot.OnHangUp(hangUp)
	late := time.AfterFunc(r.call.LateAfter, slot.Late)
	defer late.Stop()
	defer slot.Done(breaker.Neutral)

	took, said, retried, ok := r.fate(ctx)
	if !ok {
		return
	}
	rest := time.NewTimer(time.Until(sent.Add(took)))
	defer rest.Stop()
	select {
	case <-rest.C:
	case <-ctx.Done():
		return
	}
	slot.Done(said)
	repeated := retried && r.earlier.made+1 < r.call.Target.Attempts && r.gate.TakeRetry(req.Source)
	r.predict((said == breaker.Failed || said == breaker.Unreachable) && !repeated)
}

// fate is how the call would have gone, had it been sent now.
func (r *Run) fate(ctx context.Context) (took time.Duration, said breaker.Result, retried, ok bool) {
	r.gate.mu.Lock()
	h := r.history
	took, said, ok = h.took, h.said, h.outlived(r.number)
	r.gate.mu.Unlock()
	if ok {
		return took, said, false, true
	}
	select {
	case <-r.ended:
		return r.took, r.said, r.retried, true
	case <-ctx.Done():
		return 0, breaker.Neutral, false, false
	}
}
