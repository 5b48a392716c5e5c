package proxy

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"
	"sync"
	"time"
)

// The ways in which a webhook is a little unwell.

const (
	// usual is how long a healthy webhook takes, unless a load says otherwise.
	usual = 100 * time.Millisecond
	// forever outlasts every load and every time-out.
	forever = time.Hour
)

func always(b behaviour) func(*cluster) behaviour { return func(*cluster) behaviour { return b } }

func grants(after time.Duration) behaviour { return answering(granted, after) }

func hangs() behaviour { return grants(forever) }

func errs(status int) behaviour { return replies(quick, status, "oops") }

func resets() behaviour {
	return func(question) reaction { return reaction{after: quick, reset: true} }
}

// unless behaves otherwise for the calls that match.
func (b behaviour) unless(match func(question) bool, other behaviour) behaviour {
	return func(q question) reaction {
		if match(q) {
			return other(q)
		}
		return b(q)
	}
}

// about matches the reviews that have some text in their path or body.
func about(text string) func(question) bool {
	return func(q question) bool { return strings.Contains(q.URL.Path, text) || strings.Contains(q.body, text) }
}

func (c *cluster) during(from, to time.Duration) func(question) bool {
	return func(question) bool { return c.elapsed() >= from && c.elapsed() < to }
}

// byAttempt chooses a behaviour by a review's body, and the calls for it so far.
func byAttempt(choose func(body string, attempt int) behaviour) behaviour {
	var mu sync.Mutex
	attempts := map[string]int{}
	return func(q question) reaction {
		mu.Lock()
		attempt := attempts[q.body]
		attempts[q.body]++
		mu.Unlock()
		return choose(q.body, attempt)(q)
	}
}

// luck is a number from 0 to 100 for one attempt at one review. It does not depend
// on the order of calls, so the same ones go wrong with a proxy as without.
func luck(body string, attempt int) float64 {
	sum := sha256.Sum256(fmt.Append(nil, attempt, body))
	return float64(binary.BigEndian.Uint32(sum[:])) / (1 << 32) * 100
}

// sometimes is a healthy webhook at which a share of the calls go wrong.
func sometimes(percent float64, wrong behaviour) func(*cluster) behaviour {
	return func(*cluster) behaviour {
		return byAttempt(func(body string, attempt int) behaviour {
			if luck(body, attempt) < percent {
				return wrong
			}
			return grants(usual)
		})
	}
}

// onAttempt is a healthy webhook at which one attempt at each review goes wrong.
func onAttempt(n int, wrong behaviour) func(*cluster) behaviour {
	return func(*cluster) behaviour {
		return byAttempt(func(_ string, attempt int) behaviour {
			if attempt == n {
				return wrong
			}
			return grants(quick)
		})
	}
}

func permits(after time.Duration) behaviour {
	return replies(after, 200, `{"status":{"allowed":true}}`)
}
