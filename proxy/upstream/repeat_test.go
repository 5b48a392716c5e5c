package upstream

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestReviewIsRepeatedAtMostOnceOnADeadConnection(t *testing.T) {
	for name, tc := range map[string]struct {
		pooled     int
		repeatable bool
		diesAfter  time.Duration
		want       int32
	}{
		"pooled connections":         {4, true, 0, 2},
		"a new connection":           {0, true, 0, 1},
		"a review with side effects": {4, false, 0, 1},
		"a worker had begun on it":   {4, true, 5 * time.Second, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var crashes atomic.Int32
				c := newClient(t, "http://hook.test", piped(func(conn net.Conn) {
					for in := bufio.NewReader(conn); ; {
						req, err := http.ReadRequest(in)
						if err != nil {
							return
						}
						if body, _ := io.ReadAll(req.Body); string(body) == "crash" {
							crashes.Add(1)
							time.Sleep(tc.diesAfter)
							return
						}
						time.Sleep(time.Millisecond)
						_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\n")
					}
				}))
				fails := func(body string) bool {
					resp, err := c.Post(t.Context(), Route{Path: "/"}, []byte(body), tc.repeatable)
					return err != nil || resp.Body.Close() != nil
				}
				for range tc.pooled {
					go fails("fine")
				}
				time.Sleep(time.Second)
				if failed := fails("crash"); !failed || crashes.Load() != tc.want {
					t.Errorf("failed: %t, after %d tries; want %d", failed, crashes.Load(), tc.want)
				}
			})
		})
	}
}
