package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/breakwater/breakwater/test/internal/harness"
)

// lanes is how many reviews are under way at once in a closed-loop load.
const lanes = 32

// inLanes runs step for each number below n, or until ctx ends, and stops at the first error.
func inLanes(ctx context.Context, lanes, n int, step func(c *caller, i int) error) error {
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range lanes {
		group.Go(func() error {
			c := &caller{connections: map[string]connection{}}
			defer c.close()
			for i := int(next.Add(1)) - 1; i < n && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				if err := step(c, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// caller sends one review at a time.
type caller struct {
	connections map[string]connection
	body        bytes.Buffer
}

type connection struct {
	net.Conn
	replies *bufio.Reader
}

// reply's body lasts until the caller's next review.
type reply struct {
	status  int
	outcome string
	body    []byte
}

// post writes to its socket itself. An http.Client would take as much of the shared
// CPU as the proxy that it is measuring.
func (c *caller) post(address, path string, review []byte) (reply, error) {
	conn, open := c.connections[address]
	if !open {
		dialled, err := net.Dial("tcp", address)
		if err != nil {
			return reply{}, err
		}
		conn = connection{dialled, bufio.NewReader(dialled)}
		c.connections[address] = conn
	}
	if err := conn.SetDeadline(time.Now().Add(harness.Patience)); err != nil {
		return reply{}, err
	}
	request := net.Buffers{fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: Go-http-client/1.1\r\nContent-Length: %d\r\n"+
		"Accept: application/json, */*\r\nContent-Type: application/json\r\nAccept-Encoding: gzip\r\n\r\n", path, address, len(review)), review}
	// A server may answer and hang up before it has read everything, so only the read says what happened.
	_, _ = request.WriteTo(conn.Conn)
	response, err := http.ReadResponse(conn.replies, nil)
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = response.Body.Close() }()
	return c.read(response)
}

// postHTTP2 uses the client that kube-apiserver's is built on.
func (c *caller) postHTTP2(client *http.Client, url string, review []byte) (reply, error) {
	response, err := client.Post(url, "application/json", bytes.NewReader(review))
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.ProtoMajor != 2 {
		return reply{}, fmt.Errorf("the reply came over %s, not HTTP/2", response.Proto)
	}
	return c.read(response)
}

func (c *caller) read(response *http.Response) (reply, error) {
	c.body.Reset()
	_, err := c.body.ReadFrom(response.Body)
	return reply{response.StatusCode, response.Header.Get("Breakwater-Outcome"), c.body.Bytes()}, err
}

// expect sends a token to Breakwater, and checks both the verdict and how it was reached.
func (c *caller) expect(p *harness.Process, path string, t token, outcome string) error {
	got, err := c.post(p.Address, path, t.review())
	if err != nil {
		return err
	}
	if got.outcome != outcome {
		return fmt.Errorf("token %d got %s, not %s", t.number, got.outcome, outcome)
	}
	return t.check(got)
}

func (c *caller) close() {
	for _, conn := range c.connections {
		_ = conn.Close()
	}
}
