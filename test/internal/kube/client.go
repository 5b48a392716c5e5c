package kube

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
)

// Client makes bare requests of kube-apiserver over HTTP/2. Unlike kubectl it
// is cheap enough for load, and it never retries.
type Client struct {
	url  string
	http *http.Client
}

// StatusError is a reply outside 2xx.
type StatusError struct {
	Code int
	Body string
}

func (e *StatusError) Error() string { return fmt.Sprintf("HTTP %d: %s", e.Code, e.Body) }

// IsUnauthorized reports whether kube-apiserver turned the token away.
func IsUnauthorized(err error) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Code == http.StatusUnauthorized
}

// NewClient returns a client with connections of its own.
func (c *Cluster) NewClient() (*Client, error) {
	bundle, err := os.ReadFile(c.CAFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(bundle) {
		return nil, fmt.Errorf("%s holds no certificate", c.CAFile)
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
	return &Client{url: c.URL, http: &http.Client{Transport: transport}}, nil
}

// Close drops the client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Get returns nil if the bearer of token may read path.
func (c *Client) Get(ctx context.Context, token, path string) error {
	_, err := c.Do(ctx, token, http.MethodGet, path, nil)
	return err
}

// Do sends a JSON body, or none, and returns the reply's.
func (c *Client) Do(ctx context.Context, token, method, path string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode/100 != 2 {
		return nil, &StatusError{Code: resp.StatusCode, Body: string(bytes.TrimSpace(reply))}
	}
	return reply, nil
}
