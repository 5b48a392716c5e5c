package call

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status/health"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// What calls say of the webhook's health. Package monitor covers quiet times.

func (c *Caller) noteLate(kind review.Kind, sent time.Time) {
	c.Stats.CallLate(kind)
	c.Health.Fail(health.Answers, "Late", fmt.Sprintf("one %s had no answer after %s", kind, time.Since(sent).Round(100*time.Millisecond)))
}

// noteEnd never counts our own limits, our shutdown or a caller's leaving
// against the webhook.
func (c *Caller) noteEnd(call *Call, res Result, err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	failure, failed := errors.AsType[*upstream.Error](err)
	c.Stats.CallEnded(call.Review.Kind, time.Since(res.Sent), failure)
	switch {
	case c.Work.Context().Err() != nil:
	case failed:
		c.Health.Failed(failure)
	case res.Late && (call.Aside || res.slot.Late()):
		c.Health.Reached(upstream.TLS)
	default:
		c.Health.Reached(upstream.Review)
	}
}

func (c *Caller) noteCertificate(resp *http.Response) {
	if resp.TLS != nil && len(resp.TLS.PeerCertificates) > 0 {
		c.Health.SawCertificate(resp.TLS.PeerCertificates[0])
	}
}

// connectTimeout bounds Connect.
const connectTimeout = 3 * time.Second

// Connect checks the way to the webhook without sending a review. It takes a
// slot, since even that occupies a synchronous worker, and gives way if none is
// spare. The result counts only if current still holds when it is in.
func (c *Caller) Connect(ctx context.Context, target *Target, current func() bool) {
	slot := c.Gate.TryAcquire(breaker.Request{Lane: Lane(review.Unknown, breaker.Doubtful), Hold: connectTimeout, Aside: true})
	if slot == nil {
		return
	}
	defer slot.Done(breaker.Neutral)
	limited, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	stage, certificate, err := target.Client.At(slot.Address()).Probe(limited)
	switch {
	case ctx.Err() != nil || !current():
	case err != nil:
		c.Health.Failed(err)
	default:
		if certificate != nil {
			c.Health.SawCertificate(certificate)
		}
		c.Health.Reconnected(stage)
	}
}
