package pipeline

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// NoRoute answers a request that is for no webhook.
func NoRoute(w http.ResponseWriter) { failure(errNoRoute).write(w) }

// failure is the plain failure reply, which kube-apiserver neither caches nor retries.
func failure(err error) response {
	outcome, status := classify(err)
	return response{outcome: outcome, err: err, Reply: review.Failure(status, describe(err))}
}

func describe(err error) string { return "breakwater: " + err.Error() }

// fail returns the reply to a review that got no verdict. An error can let an access,
// admission or image review through, so one that we turned away ourselves is refused:
// failurePolicy is for the webhook's own failures.
func (x *exchange) fail(err error) response {
	if errors.Is(err, context.Canceled) {
		return failure(err)
	}
	x.identify()
	observing, unnamed := x.config.Mode == config.ModeObserve, x.review.Kind == review.Unknown
	res := failure(err)
	if res.outcome.Shed() && !observing && x.onFailure() == config.OnFailureAuto && x.webhookIsDown() {
		res = failure(breaker.ErrOpen) // its own late calls are what fills the room and the queue
	}
	err = res.err
	cause, fromWebhook := errors.AsType[*upstream.Error](err)
	ours := !res.outcome.Failed() || fromWebhook && (cause.Reason == call.ReasonTooLarge || cause.Reason == call.ReasonLeftOut)

	switch choice := x.onFailure(); {
	case unnamed && res.outcome != event.BadRequest && x.config.Authorization.OnFailure == config.OnFailureDeny:
		res.Reply = x.review.Denial(describe(err)) // it might be an access review
	case unnamed && res.outcome.Shed():
		x.w.Header().Set("Retry-After", "1") // the one reply that is safe whatever the kind
	case ours && choice != config.OnFailureError:
		res.Reply = x.review.Deferral(describe(err))
	case choice == config.OnFailureDeny && !observing:
		res.Reply = x.review.Denial(describe(err))
	case fromWebhook && call.Retried(x.review, cause) && (choice == config.OnFailureAuto || observing):
		// With no proxy kube-apiserver would ask again, and a 503 would stop it.
		res.Reply = review.Failure(http.StatusInternalServerError, describe(err))
		if cause.AsksForRetry {
			x.w.Header().Set("Retry-After", strconv.Itoa(int(cause.RetryAfter.Seconds())))
		}
	}
	return res
}

func (x *exchange) webhookIsDown() bool {
	c := x.newCall(false)
	return x.Caller.Gate.State(&c.Request) != breaker.Closed
}

// onFailure is the operator's choice for this kind. The kinds that have none are
// those which an error never lets through.
func (x *exchange) onFailure() config.OnFailure {
	switch {
	case x.review.Kind == review.AccessReview:
		return x.config.Authorization.OnFailure
	case x.review.Admits():
		return x.config.Admission.OnFailure
	default:
		return config.OnFailureError
	}
}

// identify learns the kind and the uid of a review that was not parsed, from as much
// of its body as that takes, and holds none of it.
func (x *exchange) identify() {
	if x.parsed || x.review.Kind == review.TokenReview {
		return
	}
	rest := io.ReadCloser(http.NoBody)
	if x.unread {
		rest = x.r.Body
		x.allowReading(readTimeout)
	}
	x.review = review.Sniff(x.body.Rejoin(rest))
	if x.r.ProtoMajor == 1 { // a caller that is still sending would see a broken pipe, not our reply
		_, _ = io.Copy(io.Discard, rest)
	}
	if x.review.Kind != review.Unknown && x.review.Kind != review.TokenReview {
		x.flow = x.rank(cache.History{})
	}
}
