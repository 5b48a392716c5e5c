package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// replica is a webhook that can be stopped, and started again at its address.
// Only the goroutine that plays the row may do either.
type replica struct {
	address string
	options fakehook.Options
	hook    *fakehook.Hook
	// earlierPeak is from before the last restart.
	earlierPeak int

	script  atomic.Pointer[fakehook.Script]
	reviews atomic.Int64
}

func startReplica(options fakehook.Options) (_ *replica, err error) {
	r := &replica{options: options}
	r.set(healthy)
	if r.hook, err = fakehook.Listen(options, r.answer); err != nil {
		return nil, err
	}
	r.address, r.options.Address = r.hook.Address, r.hook.Address
	return r, nil
}

// answer treats a health check as it would a review, and does not count it.
func (r *replica) answer(c fakehook.Call) fakehook.Reply {
	if c.Kind != "" {
		r.reviews.Add(1)
	}
	return (*r.script.Load())(c)
}

func (r *replica) set(script fakehook.Script) { r.script.Store(&script) }

func (r *replica) peak() int { return max(r.earlierPeak, r.hook.Peak()) }

// stop drops the calls in progress, as a kill would.
func (r *replica) stop() { r.hook.Close() }

// restart waits for the port, which a passing connection may have borrowed.
func (t *trial) restart(r *replica) {
	var hook *fakehook.Hook
	var err error
	if !harness.Poll(time.Second, func() bool { hook, err = fakehook.Listen(r.options, r.answer); return err == nil }) {
		t.void(fmt.Errorf("restart a replica: %w", err))
		return
	}
	r.earlierPeak, r.hook = r.peak(), hook
}

// set gives every replica the script.
func (t *trial) set(script fakehook.Script) {
	for _, r := range t.replicas {
		r.set(script)
	}
}

// calls counts the reviews that have reached any replica.
func (t *trial) calls() (n int64) {
	for _, r := range t.replicas {
		n += r.reviews.Load()
	}
	return n
}

// taking allows every review, after a delay.
func taking(delay time.Duration) fakehook.Script {
	return func(c fakehook.Call) fakehook.Reply {
		switch c.Kind {
		case "":
			return fakehook.Text(http.StatusOK, "ok")
		case "TokenReview":
			return c.Allow(c.Token).After(delay)
		default:
			return fakehook.Healthy(c).After(delay)
		}
	}
}

func healthy(c fakehook.Call) fakehook.Reply { return taking(20 * time.Millisecond)(c) }

func status(code int) fakehook.Script {
	return func(fakehook.Call) fakehook.Reply { return fakehook.Text(code, http.StatusText(code)) }
}

// reset ends an HTTP/1.1 connection with a TCP reset.
func reset(fakehook.Call) fakehook.Reply {
	return fakehook.Reply{Raw: func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0)
		}
		_ = conn.Close()
	}}
}

// naming applies script to the reviews that hold word, and rest to the others.
func naming(word string, script, rest fakehook.Script) fakehook.Script {
	return func(c fakehook.Call) fakehook.Reply {
		if bytes.Contains(c.Body, []byte(word)) {
			return script(c)
		}
		return rest(c)
	}
}

// sometimes applies script to a share of the calls. The seed is fixed, so every
// contender meets the same run of luck.
func sometimes(percent int, script fakehook.Script) fakehook.Script {
	var mu sync.Mutex
	dice := rand.New(rand.NewPCG(1, 2))
	return func(c fakehook.Call) fakehook.Reply {
		mu.Lock()
		struck := dice.IntN(100) < percent
		mu.Unlock()
		if struck {
			return script(c)
		}
		return healthy(c)
	}
}

// once applies script to the next call alone.
func once(script fakehook.Script) fakehook.Script {
	var spent atomic.Bool
	return func(c fakehook.Call) fakehook.Reply {
		if spent.Swap(true) {
			return healthy(c)
		}
		return script(c)
	}
}

// tokenSet is the tokens that a script has been applied to.
type tokenSet struct {
	mu     sync.Mutex
	tokens map[string]bool
}

func (s *tokenSet) noting(script fakehook.Script) fakehook.Script {
	s.tokens = map[string]bool{}
	return func(c fakehook.Call) fakehook.Reply {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.tokens[c.Token] = true
		return script(c)
	}
}

func (s *tokenSet) has(token string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tokens[token]
}

func (s *tokenSet) size() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.tokens)
}
