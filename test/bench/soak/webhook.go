package soak

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
)

// faults are the webhook's behaviour in each phase of a round. A healthy phase
// follows the worst of them, so that circuits close and caches fill again. Each
// echoes the token wherever it can.
func faults() []fakehook.Script {
	return []fakehook.Script{healthy, lateDenial, healthy, garbled, stalled, healthy, erratic}
}

func healthy(c fakehook.Call) fakehook.Reply {
	var reply fakehook.Reply
	switch user, good := strings.CutPrefix(c.Token, goodPrefix); {
	case c.Kind == "SubjectAccessReview":
		reply = c.Answer(fmt.Sprintf(`{"allowed":%t}`, mayAccess(c.User)))
	case c.Kind != "TokenReview":
		reply = c.Admit(true)
	case good:
		reply = c.Allow(user)
	default:
		reply = denial(c)
	}
	return reply.WithHeader("X-Token", c.Token).After(rand.N(10 * time.Millisecond))
}

func mayAccess(user string) bool { return !strings.HasSuffix(user, "0") }

func denial(c fakehook.Call) fakehook.Reply {
	switch rand.N(3) {
	case 0:
		return c.Deny()
	case 1:
		return c.Answer(`{"authenticated":false,"error":` + fakehook.Quote("unknown token "+c.Token) + `}`)
	default:
		return fakehook.Text(http.StatusUnauthorized, "unknown token "+c.Token)
	}
}

// lateDenial passes the deadline, and stalled passes upstream.timeout too.
func lateDenial(c fakehook.Call) fakehook.Reply {
	if c.Kind != "TokenReview" {
		return healthy(c).After(600 * time.Millisecond)
	}
	return denial(c).After(600 * time.Millisecond)
}

func stalled(c fakehook.Call) fakehook.Reply { return healthy(c).After(1500 * time.Millisecond) }

func garbled(c fakehook.Call) fakehook.Reply {
	switch rand.N(5) {
	case 0:
		return fakehook.Text(http.StatusInternalServerError, "cannot look up "+c.Token)
	case 1:
		return fakehook.Text(http.StatusFound, "").WithHeader("Location", "/login?token="+c.Token)
	case 2:
		return fakehook.Text(http.StatusOK, "not gzip: "+c.Token).WithHeader("Content-Encoding", "gzip")
	case 3:
		return fakehook.Reply{Raw: func(w http.ResponseWriter, _ *http.Request) {
			conn, _, err := http.NewResponseController(w).Hijack()
			if err != nil {
				panic(http.ErrAbortHandler) // HTTP/2 resets the stream instead.
			}
			_, _ = fmt.Fprintf(conn, "%s is not HTTP\r\n\r\n", c.Token)
			_ = conn.Close()
		}}
	default:
		return fakehook.Reply{Raw: func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(c.Body[:len(c.Body)-1])
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}}
	}
}

// erratic fails too seldom to open a circuit.
func erratic(c fakehook.Call) fakehook.Reply {
	switch rand.N(40) {
	case 0:
		return stalled(c)
	case 1, 2, 3, 4:
		return garbled(c)
	default:
		return healthy(c)
	}
}
