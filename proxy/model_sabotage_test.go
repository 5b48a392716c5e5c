package proxy

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
)

// sabotage makes a sound proxy behave as a faulty one would, behind the oracle's
// back. It works from outside, so it holds however the proxy is built.
type sabotage struct {
	// config changes what the proxy is told.
	config func(*settings)
	// send stands between the callers and the proxy, and wire between it and the webhook.
	send func(sender) sender
	wire func(behaviour) behaviour
	// purge takes the place of each purge.
	purge func(*model, Subject)
	// opening is played first, for a bug that steps taken at random are slow to meet.
	opening func(*model)
	// stopped runs between a stop and a start, and clock after a step of the clock.
	stopped func(*model)
	clock   func(m *model, file string, back time.Duration)
}

func (s sabotage) after(opening func(*model)) sabotage {
	s.opening = opening
	return s
}

func misconfigured(change func(*settings)) sabotage { return sabotage{config: change} }

// around wraps the reviews of one kind. wrap is called once for each run.
func around(kind reviewKind, wrap func(next sender) sender) sabotage {
	return sabotage{send: func(next sender) sender {
		wrapped := wrap(next)
		return func(ctx context.Context, body string) result {
			if strings.Contains(body, string(kind)) {
				return wrapped(ctx, body)
			}
			return next(ctx, body)
		}
	}}
}

func rewritesReviews(kind reviewKind, old, replacement string) sabotage {
	return around(kind, func(next sender) sender {
		return func(ctx context.Context, body string) result {
			return next(ctx, strings.Replace(body, old, replacement, 1))
		}
	})
}

func altersReplies(kind reviewKind, alter func(*httptest.ResponseRecorder)) sabotage {
	return around(kind, func(next sender) sender {
		return func(ctx context.Context, body string) result {
			got := next(ctx, body)
			alter(got.ResponseRecorder)
			return got
		}
	})
}

func rewritesReplies(kind reviewKind, old, replacement string) sabotage {
	return altersReplies(kind, func(w *httptest.ResponseRecorder) {
		w.Body = bytes.NewBufferString(strings.Replace(w.Body.String(), old, replacement, 1))
	})
}

func failsWith(kind reviewKind, body string) sabotage {
	return altersReplies(kind, func(w *httptest.ResponseRecorder) {
		if w.Code == http.StatusServiceUnavailable {
			w.Code, w.Body = http.StatusOK, bytes.NewBufferString(body)
		}
	})
}

// replays keeps each review's last reply with one outcome, and gives it in place
// of a later reply with another, under a third.
func replays(kind reviewKind, keep, inPlaceOf, as event.Outcome) sabotage {
	return around(kind, func(next sender) sender {
		var mu sync.Mutex
		kept := map[string]*httptest.ResponseRecorder{}
		return func(ctx context.Context, body string) result {
			got := next(ctx, body)
			mu.Lock()
			defer mu.Unlock()
			if old := kept[body]; old != nil && got.outcome == inPlaceOf {
				return result{old, as, got.took}
			}
			if got.outcome == keep {
				kept[body] = got.ResponseRecorder
			}
			return got
		}
	})
}

func repeatsFailures(next sender) sender {
	return func(ctx context.Context, body string) result {
		if got := next(ctx, body); got.outcome != event.UpstreamError {
			return got
		}
		return next(ctx, body)
	}
}

// mishears changes the webhook's replies to some calls on their way to the proxy.
// which is called once for each run.
func mishears(old, replacement string, which func() func(question) bool) sabotage {
	return sabotage{wire: func(next behaviour) behaviour {
		var mu sync.Mutex
		chosen := which()
		return func(q question) reaction {
			react := next(q)
			mu.Lock()
			defer mu.Unlock()
			if strings.Contains(react.body, old) && chosen(q) {
				react.body = strings.Replace(react.body, old, replacement, 1)
			}
			return react
		}
	}}
}

func everyCall() func(question) bool { return func(question) bool { return true } }

// canaryCalls chooses the canary's calls, less the first few.
func canaryCalls(spared int) func() func(question) bool {
	return func() func(question) bool {
		seen := 0
		return func(q question) bool {
			if !strings.HasPrefix(q.token, "canary") {
				return false
			}
			seen++
			return seen > spared
		}
	}
}

// purgesMemoryOnly puts back the state file from before each purge.
func purgesMemoryOnly(m *model, q Subject) {
	m.callers.Wait()
	before := m.readFile(m.stateFile())
	m.mustPurge(q)
	m.stop()
	m.writeFile(m.stateFile(), before)
	m.oracle.restarted(true)
	m.start(m.config()...)
	m.visitRestored()
}
