package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/test/internal/harness"
)

// lanes is how many reviews are under way at once.
const lanes = 16

// load runs step for each number below n, and stops at the first error.
func (r *rig) load(n int, step func(c caller, i int) error) error {
	ctx, fail := context.WithCancelCause(r.ctx)
	defer fail(nil)
	var (
		next    atomic.Int64
		callers sync.WaitGroup
	)
	for range lanes {
		callers.Go(func() {
			c := caller{}
			defer c.close()
			for i := int(next.Add(1)) - 1; i < n && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				if err := step(c, i); err != nil {
					fail(err)
				}
			}
		})
	}
	callers.Wait()
	return context.Cause(ctx)
}

// caller has one connection to each instance, and writes to it itself. An
// http.Client would take as much of the shared CPU as an instance does.
type caller map[*harness.Process]connection

type connection struct {
	net.Conn
	replies *bufio.Reader
}

func (c caller) expect(p *harness.Process, token string, outcomes ...string) error {
	if _, open := c[p]; !open {
		conn, err := net.Dial("tcp", p.Address)
		if err != nil {
			return err
		}
		c[p] = connection{conn, bufio.NewReader(conn)}
	}
	conn, review := c[p], harness.TokenReview(token)
	if err := conn.SetDeadline(time.Now().Add(harness.Patience)); err != nil {
		return err
	}
	const request = "POST / HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
	if _, err := fmt.Fprintf(conn, request, p.Address, len(review), review); err != nil {
		return err
	}
	reply, err := http.ReadResponse(conn.replies, nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if got := reply.Header.Get("Breakwater-Outcome"); !slices.Contains(outcomes, got) {
		return fmt.Errorf("%s got %s, not one of %q", token, got, outcomes)
	}
	_, err = io.Copy(io.Discard, reply.Body)
	return err
}

func (c caller) close() {
	for _, conn := range c {
		_ = conn.Close()
	}
}
