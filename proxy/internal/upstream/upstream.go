// Package upstream makes calls to one webhook, and says at which stage a call
// failed.
package upstream

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const (
	dialTimeout      = 5 * time.Second
	handshakeTimeout = 10 * time.Second
	// idleTimeout is under the minute after which many load balancers forget a
	// connection without telling either end.
	idleTimeout = 50 * time.Second
	// A connection that is lost later than deadOnArrival was alive when the review
	// went out, and a worker may still be busy with it.
	deadOnArrival = time.Second
	maxRounds     = 3
	maxIdle       = 256
	maxHeaders    = 64 << 10
)

// DialFunc opens a connection, as net.Dialer.DialContext does.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Client calls one webhook. It follows no redirect and ignores the proxy
// variables of the environment: either could send a token elsewhere.
type Client struct {
	// URL is the webhook's. With no path, each call brings its own.
	URL *url.URL
	// HasCredentials means that we authenticate to the webhook, and so do not
	// forward the caller's Authorization header.
	HasCredentials bool
	// Certificate is the client certificate, if there is one on disk.
	Certificate *x509.Certificate
	// Files are the files that the client was made from.
	Files    []string
	Warnings []string

	tls       *tls.Config
	proxy     *url.URL
	dial      DialFunc
	pool      *http.Transport
	transport http.RoundTripper
}

// Route is the part of a caller's request that travels with its review.
type Route struct {
	Path  string
	Query string
	// Authorization is the caller's header, or empty.
	Authorization string
}

// String leaves out the query and the credential.
func (r Route) String() string { return r.Path }

// Identity names the authority whose verdicts we cache. Credentials and trust
// roots are left out, so that rotating them in an outage costs no stale answer.
func (c *Client) Identity() string {
	if c.tls == nil {
		return c.URL.String()
	}
	return c.URL.String() + " " + c.tls.ServerName
}

// String is the URL without anything that could be a secret.
func (c *Client) String() string {
	return (&url.URL{Scheme: c.URL.Scheme, Host: c.URL.Host, Path: c.URL.Path}).String()
}

// Target returns the URL that a request on this route goes to.
func (c *Client) Target(route Route) *url.URL {
	target := *c.URL
	if target.Path == "" {
		target.Path = route.Path
	}
	if target.RawQuery != "" && route.Query != "" {
		target.RawQuery += "&"
	}
	target.RawQuery += route.Query
	return &target
}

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
	return c.send(ctx, req, repeatable)
}

// RoundTrip sends a request as it is, with the upstream's credentials if any.
// One with a GetBody is taken to be repeatable.
func (c *Client) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.GetBody == nil {
		return c.transport.RoundTrip(req)
	}
	return c.send(req.Context(), req, true)
}

// send repeats by its own rule. net/http's, for requests marked idempotent, would
// try a token that crashes a worker on every pooled connection, and skips HTTP/2.
func (c *Client) send(ctx context.Context, template *http.Request, repeatable bool) (*http.Response, error) {
	var reused atomic.Bool
	if repeatable {
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
			GotConn: func(conn httptrace.GotConnInfo) { reused.Store(conn.Reused) },
		})
	}
	for round := 1; ; round++ {
		req, sent := template.WithContext(ctx), time.Now()
		req.Body, _ = req.GetBody() // it reads from memory
		resp, err := c.transport.RoundTrip(req)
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
			c.pool.CloseIdleConnections()
		case repeatable && reused.Load() && failure.Reason == reasonLost && time.Since(sent) < deadOnArrival:
			repeatable = false
			c.pool.CloseIdleConnections() // they probably died with this one
		default:
			return nil, failure
		}
	}
}

// Close ends idle connections. Calls in flight go on, and their connections end
// at the idle time-out.
func (c *Client) Close() { c.pool.CloseIdleConnections() }

func (c *Client) newPool() *http.Transport {
	return &http.Transport{
		DialContext:         c.dial,
		Proxy:               http.ProxyURL(c.proxy),
		TLSClientConfig:     c.tls.Clone(),
		TLSHandshakeTimeout: handshakeTimeout,
		ForceAttemptHTTP2:   true,
		// Every call shares one HTTP/2 connection, so a silent one must go soon.
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 5 * time.Second, PingTimeout: 5 * time.Second},
		MaxIdleConnsPerHost:    maxIdle,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeaders,
	}
}
