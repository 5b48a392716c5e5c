package upstream

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// A connection that is lost later than deadOnArrival was alive when the review
	// went out, and a worker may still be busy with it.
	deadOnArrival = time.Second
	maxRounds     = 3
)

// Post sends a review and returns the reply with its body unread. A repeatable
// review is sent once more if the pooled connection it went out on proves dead.
// Errors are of type *Error.
func (c *Client) Post(ctx context.Context, route Route, body []byte, repeatable bool) (*http.Response, error) {
	req := &http.Request{
		Method: http.MethodPost,
		URL:    c.Target(route),
		Header: http.Header{
			"Content-Type": {"application/json"},
			"Accept":       {"application/json, */*"},
			"User-Agent":   {"breakwater"},
		},
		ContentLength: int64(len(body)),
		GetBody:       func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil },
	}
	if route.Authorization != "" && !c.HasCredentials {
		req.Header["Authorization"] = []string{route.Authorization}
	}
	if route.Traceparent != "" {
		req.Header["Traceparent"] = []string{route.Traceparent}
		if route.Tracestate != "" {
			req.Header["Tracestate"] = []string{route.Tracestate}
		}
	}
	return c.follow(ctx, req, route, repeatable)
}

// Relay sends a request as it is, with the upstream's credentials if any. One
// with no GetBody cannot be repeated.
func (c *Client) Relay(req *http.Request, route Route, repeatable bool) (*http.Response, error) {
	switch {
	case req.GetBody != nil:
		return c.follow(req.Context(), req, route, repeatable)
	case req.Method == http.MethodPost:
		return c.stream(req, route)
	default:
		return c.poolFor(req, route).RoundTrip(req)
	}
}

// send repeats by its own rule. net/http's, for requests marked idempotent, would
// try a token that crashes a worker on every pooled connection, and skips HTTP/2.
func (c *Client) send(ctx context.Context, template *http.Request, via *pool, repeatable bool) (*http.Response, error) {
	var reused atomic.Bool
	if repeatable {
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
			GotConn: func(conn httptrace.GotConnInfo) { reused.Store(conn.Reused) },
		})
	}
	for round := 1; ; round++ {
		req, sent := template.WithContext(ctx), time.Now()
		req.Body, _ = req.GetBody() // it reads from memory
		resp, err := via.RoundTrip(req)
		if err == nil {
			return resp, nil
		}
		switch failure := c.Explain(err); {
		case ctx.Err() != nil, round == maxRounds:
			return nil, failure
		case strings.HasSuffix(err.Error(), "server closed idle connection"):
			// net/http says this only of a connection that was closed before the
			// request was written, so even an admission review has not been seen. The
			// error is not exported.
			via.connections.CloseIdleConnections()
		case repeatable && reused.Load() && failure.Lost() && time.Since(sent) < deadOnArrival:
			repeatable = false
			via.connections.CloseIdleConnections() // they probably died with this one
		default:
			return nil, failure
		}
	}
}
