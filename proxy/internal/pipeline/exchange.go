package pipeline

import (
	"net/http"
	"strings"
	"time"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/upstream"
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
	// unread means that more of it is ours to read.
	unread bool

	// inquiry is set for a token or access review that was no plain hit.
	inquiry *store.Inquiry
	review  review.Review
	claims  review.Claims
	flow    breaker.Flow
	// byFamily is set for a stranger, whose flow only its family decides.
	byFamily func() breaker.Flow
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
