package upstream

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// A connection that is lost later than deadOnArrival was alive when the review
	// went out, and a worker may still be busy with it.
	deadOnArrival = time.Second
	maxRounds     = 3
	maxRedirects  = 3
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

type redirect struct {
	fromPath string
	to       *url.URL
}

// location returns where a 307 or 308 leads, if that is the same scheme, host and port.
// Any other redirect could send a token elsewhere, or turn the POST into a GET.
func (c *Client) location(resp *http.Response) *url.URL {
	if resp.StatusCode != http.StatusTemporaryRedirect && resp.StatusCode != http.StatusPermanentRedirect {
		return nil
	}
	next, err := resp.Location()
	if err != nil || next.Scheme != c.URL.Scheme || next.User != nil || !strings.EqualFold(hostPort(next), hostPort(c.URL)) {
		return nil
	}
	return next
}

// follow returns a redirect that it does not take as the reply.
func (c *Client) follow(ctx context.Context, req *http.Request, route Route, repeatable bool) (*http.Response, error) {
	for hops := 0; ; hops++ {
		resp, err := c.send(ctx, req, c.poolFor(req, route), repeatable)
		if err != nil {
			return nil, err
		}
		next := c.location(resp)
		if next == nil || hops == maxRedirects {
			return resp, nil
		}
		_, _ = io.CopyN(io.Discard, resp.Body, 4<<10) // so that the connection can be used again
		_ = resp.Body.Close()
		req = req.WithContext(ctx)
		req.URL = next
	}
}

// stream sends a body that can be read only once, and so cannot follow a redirect.
// It has the caller send the body again, and goes straight to the new place then.
func (c *Client) stream(req *http.Request, route Route) (*http.Response, error) {
	path := req.URL.Path
	if moved := c.pools.moved.Load(); moved != nil && moved.fromPath == path {
		req = req.WithContext(req.Context())
		req.URL = moved.to
	}
	resp, err := c.poolFor(req, route).RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if next := c.location(resp); next != nil {
		c.pools.moved.Store(&redirect{path, next})
		resp.Header.Set("Location", (&url.URL{Path: route.Path, RawQuery: route.Query}).String())
	} else if resp.StatusCode == http.StatusNotFound {
		c.pools.moved.Store(nil)
	}
	return resp, nil
}
