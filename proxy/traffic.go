package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/health"
	"github.com/breakwater/breakwater/proxy/internal/review"
	"github.com/breakwater/breakwater/proxy/internal/upstream"
)

// What live traffic says of the webhook's health. monitor.go covers quiet times.

func (h *webhook) noteLate(kind review.Kind, deadline time.Duration) {
	h.tally.late(kind)
	h.health.Fail(health.Answers, "Late", fmt.Sprintf("a %s took longer than the deadline of %s", kind, deadline))
}

// noteCall judges the webhook's health from live traffic. Our own limits, and
// our shutdown, never count against it.
func (h *webhook) noteCall(kind review.Kind, took time.Duration, late bool, err error) {
	var failed *upstream.Error
	isFailure := errors.As(err, &failed)
	h.tally.call(kind, took, isFailure)
	switch {
	case h.proxy.ctx.Err() != nil:
	case isFailure:
		h.noteFailure(failed)
	case late:
		h.health.Reached(upstream.TLS)
	default:
		h.health.Reached(upstream.Review)
	}
}

func (h *webhook) noteFailure(err *upstream.Error) {
	if err.Rejected != nil {
		h.certificate.Store(err.Rejected)
	}
	h.health.Failed(err)
}

func (h *webhook) noteCertificate(resp *http.Response) {
	if resp.TLS != nil && len(resp.TLS.PeerCertificates) > 0 {
		h.certificate.Store(resp.TLS.PeerCertificates[0])
	}
}
