package main

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/harness"
)

const reviewPath = "/authenticate?timeout=30s"

// caller sends one review at a time and checks the reply.
type caller interface {
	ask(token) error
	close()
}

// dial gives plain callers a connection each, while TLS callers share client's.
func dial(p *contender.Proxy, client *http.Client) (caller, error) {
	if p.TLS != nil {
		return &h2Caller{client: client, url: p.URL + reviewPath, review: newReview()}, nil
	}
	conn, err := net.Dial("tcp", p.Address)
	if err != nil {
		return nil, err
	}
	request := fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: Go-http-client/1.1\r\nContent-Length: %d\r\n"+
		"Accept: application/json, */*\r\nContent-Type: application/json\r\nAccept-Encoding: gzip\r\n\r\n%s",
		reviewPath, p.Address, reviewSize, newReview())
	return &plainCaller{conn: conn, replies: bufio.NewReader(conn), request: request}, nil
}

// plainCaller writes to its socket itself. An http.Client would take as much of
// the shared CPU as the proxy it is measuring.
type plainCaller struct {
	conn    net.Conn
	replies *bufio.Reader
	request []byte
	body    bytes.Buffer
}

func (c *plainCaller) ask(t token) error {
	review(c.request[len(c.request)-reviewSize:]).set(t)
	if err := c.conn.SetDeadline(time.Now().Add(harness.Patience)); err != nil {
		return err
	}
	if _, err := c.conn.Write(c.request); err != nil {
		return err
	}
	reply, err := http.ReadResponse(c.replies, nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	c.body.Reset()
	if _, err := c.body.ReadFrom(reply.Body); err != nil {
		return err
	}
	return t.check(reply.StatusCode, c.body.Bytes())
}

func (c *plainCaller) close() { _ = c.conn.Close() }

// h2Caller uses the HTTP/2 client that kube-apiserver's is built on.
type h2Caller struct {
	client *http.Client
	url    string
	review review
	body   bytes.Buffer
}

func (c *h2Caller) ask(t token) error {
	r := slices.Clone(c.review) // The transport may still be reading the last one.
	r.set(t)
	reply, err := c.client.Post(c.url, "application/json", bytes.NewReader(r))
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.ProtoMajor != 2 {
		return fmt.Errorf("the reply came over %s, not HTTP/2", reply.Proto)
	}
	c.body.Reset()
	if _, err := c.body.ReadFrom(reply.Body); err != nil {
		return err
	}
	return t.check(reply.StatusCode, c.body.Bytes())
}

func (c *h2Caller) close() {}
