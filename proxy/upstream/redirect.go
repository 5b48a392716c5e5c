package upstream

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
)

const maxRedirects = 3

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
	if moved := c.moved.Load(); moved != nil && moved.fromPath == path {
		req = req.WithContext(req.Context())
		req.URL = moved.to
	}
	resp, err := c.poolFor(req, route).RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if next := c.location(resp); next != nil {
		c.moved.Store(&redirect{path, next})
		resp.Header.Set("Location", (&url.URL{Path: route.Path, RawQuery: route.Query}).String())
	} else if resp.StatusCode == http.StatusNotFound {
		c.moved.Store(nil)
	}
	return resp, nil
}
