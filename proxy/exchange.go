package proxy

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/review"
	"github.com/breakwater/breakwater/proxy/internal/upstream"
)

// maxMargin is the most by which we answer ahead of the caller's own time-out,
// which kube-apiserver rounds up to a whole second.
const maxMargin = time.Second

// hurriedRead is the time for a body when the door is full.
const hurriedRead = 250 * time.Millisecond

// exchange is one request, and what has been learnt of it so far. Only the
// request's own goroutine touches it.
type exchange struct {
	*policy
	arrived time.Time
	route   upstream.Route
	// query is the route's less the time-out, which has no bearing on a verdict.
	query   string
	timeout time.Duration

	// inside means that the door counts this request, and so that it may wait.
	inside bool
	body   payload
	key    cache.Key
	review review.Review
	claims review.Claims
	flow   breaker.Flow
	// held is a forwarded reply, on its budget until it has been written.
	held payload
}

func newExchange(pol *policy, r *http.Request) exchange {
	x := exchange{policy: pol, arrived: time.Now(), flow: breaker.New}
	x.route = upstream.Route{Path: r.URL.Path, Query: r.URL.RawQuery}
	if !pol.client.HasCredentials {
		x.route.Authorization = r.Header.Get("Authorization")
	}
	var rest []string
	for param := range strings.SplitSeq(r.URL.RawQuery, "&") {
		if value, ok := strings.CutPrefix(param, "timeout="); ok {
			x.timeout, _ = time.ParseDuration(value) // an unreadable one is none
		} else if param != "" {
			rest = append(rest, param)
		}
	}
	x.query = strings.Join(rest, "&")
	return x
}

// enter takes a place at the door. With none left, a small body that comes at
// once is still read: a crowd of slow clients must not keep a user from the cache.
func (x *exchange) enter(w http.ResponseWriter, r *http.Request) error {
	if x.inside = x.hook.door.enter(); x.inside {
		return nil
	}
	if r.ContentLength < 0 || r.ContentLength > smallBody {
		return errAtCapacity
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(hurriedRead))
	return nil
}

func (x *exchange) release() {
	if x.inside {
		x.hook.door.leave()
	}
	x.body.release()
	x.held.release()
}

func (x *exchange) read(r *http.Request, limit int) (err error) {
	x.body, err = x.hook.door.bodies.read(r.Body, r.ContentLength, limit)
	switch {
	case err == nil, errors.Is(err, errTooLarge), errors.Is(err, errAtCapacity):
		return err
	case !x.inside:
		return errAtCapacity
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errSlowBody
	case r.Context().Err() != nil:
		return context.Canceled
	default:
		return badRequestError{errors.New("the body was cut short or wrongly framed")}
	}
}

func (x *exchange) parse() (err error) {
	if x.review, err = review.Parse(x.body.data); err != nil {
		return badRequestError{err}
	}
	if x.review.Kind.Cacheable() && len(x.body.data) > maxCacheable {
		return errTooLarge
	}
	x.claims = x.review.Token.Claims()
	x.flow = x.rank(cache.History{})
	return nil
}

// lateAfter is how long a call for this review may take before it counts as a
// failure. No one caller can shorten it: kube-apiserver passes on a user's own
// time-out, and a few short ones would open the circuit of a healthy webhook.
func (x *exchange) lateAfter() time.Duration {
	if x.review.Kind.Cacheable() || x.DeadlineSet || x.timeout <= 0 {
		return x.Deadline
	}
	longest := &x.hook.longestTimeout[x.review.Kind]
	for {
		seen := longest.Load()
		if limit := max(seen, int64(x.timeout)); limit == seen || longest.CompareAndSwap(seen, limit) {
			return min(lessMargin(time.Duration(limit)), x.Upstream.Timeout)
		}
	}
}

func lessMargin(timeout time.Duration) time.Duration { return timeout - min(timeout/4, maxMargin) }

// timeLeft is how much longer this caller may be kept waiting.
func (x *exchange) timeLeft() time.Duration {
	limit := x.lateAfter()
	if x.timeout > 0 {
		limit = min(limit, lessMargin(x.timeout))
	}
	return limit - time.Since(x.arrived)
}
