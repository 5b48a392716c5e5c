// Package upstream makes calls to one webhook, and says at which stage a call
// failed.
package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/url"
	"time"

	"k8s.io/client-go/transport"
)

const dialTimeout = 5 * time.Second

// DialFunc opens a connection, as net.Dialer.DialContext does.
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Client calls one webhook. It ignores the proxy variables of the environment,
// which could send a token elsewhere.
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

	tls         *tls.Config
	proxy       *url.URL
	dial        DialFunc
	credentials *transport.Config
	// address is set in a client that At has made.
	address string
	pools   *pools
}

// At returns a client that dials one address, with connections of its own. The URL
// still names the webhook, in the Host header and for its certificate. An empty
// address means the URL's own.
func (c *Client) At(address string) *Client {
	replica := *c
	replica.address = address
	return &replica
}

// Route is the part of a caller's request that travels with its review.
type Route struct {
	Path  string
	Query string
	// Authorization is the caller's header, or empty.
	Authorization string
	// Traceparent and Tracestate are the caller's too. They have no bearing on a verdict.
	Traceparent, Tracestate string
	// Spread asks for HTTP/1.1, whose calls each take a connection.
	Spread bool
}

// String leaves out the query and the credential.
func (r Route) String() string { return r.Path }

// Identity names the authority whose verdicts we cache. Credentials and trust
// roots are left out, so that rotating them in an outage costs no stale answer.
func (c *Client) Identity() string {
	return c.URL.String() + " " + c.tls.ServerName
}

// String is the URL without anything that could be a secret.
func (c *Client) String() string {
	return (&url.URL{Scheme: c.URL.Scheme, Host: c.URL.Host, Path: c.URL.Path}).String()
}

// Target returns the URL that a request on this route goes to. Its path is the one
// that kube-apiserver would call; URL keeps its own, since saved keys rest on it.
func (c *Client) Target(route Route) *url.URL {
	target := *c.URL
	target.Path = cmp.Or(CleanPath(target.Path), route.Path)
	target.RawQuery = route.Query // URL has none
	return &target
}
