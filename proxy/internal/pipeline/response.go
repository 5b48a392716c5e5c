package pipeline

import (
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
)

// largeWriteTimeout bounds how long a caller that does not read may keep a large
// reply in memory.
const largeWriteTimeout = 5 * time.Second

type response struct {
	review.Reply
	outcome event.Outcome
	// cause is the failure that a stale allow stands in for.
	cause event.Outcome
	// answer is the verdict that Reply was made from, if any.
	answer review.Answer
	// entry is the allow that was given stale, or that rule has ended.
	entry cache.Entry
	rule  config.RefuseRule
}

// NoRoute answers a request that is for no webhook.
func NoRoute(w http.ResponseWriter) { failure(errNoRoute).write(w) }

// failure is the plain failure reply. It never carries Retry-After, which would
// have kube-apiserver repeat the call thirty times.
func failure(err error) response {
	outcome, status := classify(err)
	return response{outcome: outcome, Reply: review.Failure(status, "breakwater: "+err.Error())}
}

// fail returns the reply to a request that got no verdict: the plain failure,
// or a denial where the operator has chosen that.
func (x *exchange) fail(r *http.Request, err error) response {
	res := failure(err)
	deniesAccess := x.config.Authorization.OnFailure == config.OnFailureDeny
	deniesAdmission := x.config.Admission.OnFailure == config.OnFailureDeny
	if !deniesAccess && !deniesAdmission || x.review.Kind == review.TokenReview || res.outcome == event.BadMethod {
		return res
	}
	if x.body.Data == nil {
		x.body.Data, _ = io.ReadAll(io.LimitReader(r.Body, memory.SmallBody)) // whatever came is enough to sniff
	}
	head := review.Sniff(x.body.Data)
	if x.review.Kind != review.Unknown {
		head.Review = x.review
	}
	x.review.Kind = head.Kind
	if head.Kind != review.Unknown && head.Kind != review.TokenReview {
		x.flow = breaker.Known
	}
	// A review that we could not read far enough to name might be an access
	// review, and an error would let the next authorizer allow it.
	unread := head.Kind == review.Unknown && res.outcome != event.BadRequest
	if deniesAccess && (head.Kind == review.AccessReview || unread) || deniesAdmission && head.Admits() {
		// A caller that is still sending would see a broken pipe, not the denial.
		// The server's read time-out bounds this.
		_, _ = io.Copy(io.Discard, r.Body)
		res.Reply = head.Denial("breakwater: " + err.Error())
	}
	return res
}

func (res response) write(w http.ResponseWriter) {
	// One array behind the headers saves allocations on every hit.
	values := [...]string{string(res.outcome), res.ContentType, strconv.Itoa(len(res.Body))}
	header := w.Header()
	header[outcomeHeader], header["Content-Type"], header["Content-Length"] = values[0:1:1], values[1:2:2], values[2:3:3]
	if res.ContentType == "" {
		header["Content-Type"] = nil // as the webhook had it, not a guess
	}
	if res.outcome == event.BadMethod {
		header.Set("Allow", http.MethodPost)
	}
	if len(res.Body) > memory.SmallBody {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(largeWriteTimeout))
	}
	w.WriteHeader(res.Status)
	_, _ = w.Write(res.Body) // a caller that has left cannot be told
}
