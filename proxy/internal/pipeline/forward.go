package pipeline

import (
	"context"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/memory"
)

// forward passes a review on byte for byte, through the gate. It may have side
// effects, so it is never cached or merged, repeated only where kube-apiserver would
// repeat it, and never sent for a caller that has already left.
func (x *exchange) forward(ctx context.Context) (response, error) {
	if !x.counted {
		return response{}, memory.ErrAtCapacity
	}
	c, body := x.newCall(false), x.body.HandOver()
	res, err := x.Caller.Ask(ctx, c, x.wait(false), body.Release)
	x.held = res.Held
	return response{outcome: event.Forwarded, Reply: res.Answer.Reply}, err
}
