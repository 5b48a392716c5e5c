package server

import (
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAnIdleConnectionTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		conn := &meteredConn{Conn: near, budget: newBudget()}
		for _, step := range []struct {
			state  http.ConnState
			lasts  time.Duration
			closed bool
		}{
			{http.StateIdle, idleTimeout - time.Second, false},
			{http.StateActive, 2 * idleTimeout, false},
			{http.StateIdle, idleTimeout - time.Second, false},
			{http.StateIdle, idleTimeout, true},
		} {
			closeWhenIdle(conn, step.state)
			time.Sleep(step.lasts)
			synctest.Wait()
			if closed := near.SetDeadline(time.Time{}) != nil; closed != step.closed {
				t.Fatalf("after %v %v: closed is %t", step.lasts, step.state, closed)
			}
		}
	})
}
