package pipeline

import (
	"net/http"
	"strings"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/upstream"
)

// The most by which we answer ahead of the caller's own time-out. kube-apiserver
// rounds it up to a whole second, except for token and access reviews.
const (
	roundedMargin = time.Second
	exactMargin   = 250 * time.Millisecond
)

// exchange is one request, and what has been learnt of it so far. Only the
// request's own goroutine touches it.
type exchange struct {
	*Pipeline
	w       http.ResponseWriter
	r       *http.Request
	arrived time.Time
	route   upstream.Route
	// query is the route's less the time-out, which has no bearing on a verdict.
	query   string
	timeout time.Duration

	// counted means that this request is on the budget, and so that it may wait.
	counted bool
	place   memory.Claim
	body    memory.Payload
	// whole means that the body is all in memory, and parsed that it is a review too.
	whole, parsed bool
	// unread means that more of it is ours to read, and delayed that it has waited for room.
	unread, delayed bool

	key    cache.Key
	review review.Review
	claims review.Claims
	flow   breaker.Flow
	// byFamily is set for a stranger, whose flow only its family decides.
	byFamily *familyRank
	// refreshes means that the caller may be given a stale answer before the call ends.
	refreshes bool
	// held is a forwarded reply, on its budget until it has been written.
	held memory.Payload
}

func (p *Pipeline) newExchange(w http.ResponseWriter, r *http.Request) exchange {
	x := exchange{Pipeline: p, w: w, r: r, arrived: time.Now(), flow: breaker.New}
	x.route = upstream.Route{Path: r.URL.Path, Query: r.URL.RawQuery}
	if parent := r.Header["Traceparent"]; len(parent) > 0 {
		x.route.Traceparent, x.route.Tracestate = parent[0], strings.Join(r.Header["Tracestate"], ",")
	}
	if !p.target.Client.HasCredentials {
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

func (x *exchange) release() {
	if x.counted {
		x.HeldRequests.Add(-1)
	}
	x.place.Release()
	x.body.Release()
	x.held.Release()
}

func (x *exchange) cache() *cache.Cache { return x.Verdicts.Cache(x.review.Kind) }

// lateAfter is how long a call for this review may take before it counts as a
// failure. No one caller can shorten it: kube-apiserver passes on a user's own
// time-out, and a few short ones would open the circuit of a healthy webhook.
func (x *exchange) lateAfter() time.Duration {
	if x.review.Kind.Cacheable() || !x.config.Deadline.Auto || x.timeout <= 0 {
		return x.config.Deadline.Value
	}
	longest := &x.longestTimeout[x.review.Kind]
	for {
		seen := longest.Load()
		if limit := max(seen, int64(x.timeout)); limit == seen || longest.CompareAndSwap(seen, limit) {
			return min(x.lessMargin(time.Duration(limit)), x.target.Timeout)
		}
	}
}

func (x *exchange) lessMargin(timeout time.Duration) time.Duration {
	if x.review.Kind.Cacheable() {
		return timeout - min(timeout/20, exactMargin)
	}
	return timeout - min(timeout/4, roundedMargin)
}

// timeLeft is how much longer this caller may be kept waiting.
func (x *exchange) timeLeft() time.Duration {
	limit := x.lateAfter()
	if x.timeout > 0 {
		limit = min(limit, x.lessMargin(x.timeout))
	}
	return limit - time.Since(x.arrived)
}
