package blackbox

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// Settings that many tests share.
const (
	// patient keeps the deadline out of a test that is about something else.
	patient = "deadline: 25s"
	// hasty is for tests that wait for the deadline. A healthy call must still
	// fit within it on a busy machine.
	hasty = "deadline: 1500ms"
	// alwaysAsk sends every review to the webhook, and keeps allows for stale use.
	alwaysAsk = "cache: {allowTTL: 0s, denyTTL: 0s}"
	// noBreaker keeps every circuit closed.
	noBreaker = "breaker: {failures: 100000}"
)

// start runs the binary before a healthy plain-HTTP webhook.
func start(t *testing.T, settings ...string) (*fakehook.Hook, *harness.Proxy) {
	t.Helper()
	hook := healthyHook(t)
	return hook, harness.Serve(t, hook.URL, settings...)
}

func healthyHook(t *testing.T) *fakehook.Hook {
	t.Helper()
	return fakehook.Start(t, fakehook.Options{}, fakehook.Healthy)
}

// hold makes the webhook keep each call until the gate is closed or sent to.
func hold(hook *fakehook.Hook, script fakehook.Script) chan<- struct{} {
	gate := make(chan struct{})
	hook.Set(func(c fakehook.Call) fakehook.Reply { return script(c).Until(gate) })
	return gate
}

func always(reply fakehook.Reply) fakehook.Script {
	return func(fakehook.Call) fakehook.Reply { return reply }
}

func answering(status string) fakehook.Script {
	return func(c fakehook.Call) fakehook.Reply { return c.Answer(status) }
}

func slowly(delay time.Duration) fakehook.Script {
	return func(c fakehook.Call) fakehook.Reply { return fakehook.Healthy(c).After(delay) }
}

// want ends the test unless the reply has one of the outcomes.
func want(t *testing.T, got harness.Response, outcomes ...string) harness.Response {
	t.Helper()
	if !slices.Contains(outcomes, got.Outcome) {
		t.Fatalf("got %v\nwant the outcome %s", got, strings.Join(outcomes, " or "))
	}
	return got
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func contains(t *testing.T, what, text, part string) {
	t.Helper()
	if !strings.Contains(strings.ToLower(text), strings.ToLower(part)) {
		t.Errorf("%s lacks %q: %.1000s", what, part, text)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func awaitMetric(t *testing.T, p *harness.Proxy, want float64, name string, labels ...string) {
	t.Helper()
	var got float64
	if !harness.Poll(harness.Patience, func() bool { got = p.Metric(name, labels...); return got == want }) {
		t.Fatalf("%s%v stayed at %v, want %v", name, labels, got, want)
	}
}

func awaitInFlight(t *testing.T, hook *fakehook.Hook, want int) {
	t.Helper()
	if !harness.Poll(harness.Patience, func() bool { return hook.InFlight() == want }) {
		t.Fatalf("the webhook has %d calls, want %d", hook.InFlight(), want)
	}
}

// awaitOutcome repeats a review until it has the outcome.
func awaitOutcome(t *testing.T, p *harness.Proxy, token, outcome string) harness.Response {
	t.Helper()
	var got harness.Response
	if !harness.Poll(harness.Patience, func() bool { got = p.Token(token); return got.Outcome == outcome }) {
		t.Fatalf("the outcome never became %s; the last reply was %v", outcome, got)
	}
	return got
}

// send posts reviews at once and yields the replies as they come. A review
// that gets none yields its error as the body. All are given up with ctx.
func send(ctx context.Context, p *harness.Proxy, path string, reviews ...[]byte) <-chan harness.Response {
	replies := make(chan harness.Response, len(reviews))
	client := p.Client
	for _, review := range reviews {
		go func() {
			reply, err := harness.Post(ctx, client, p.URL+path, review)
			if err != nil {
				reply = harness.Response{Body: []byte(err.Error())}
			}
			replies <- reply
		}()
	}
	return replies
}

// wantAll waits for every reply of a send.
func wantAll(t *testing.T, replies <-chan harness.Response, outcomes ...string) {
	t.Helper()
	for range cap(replies) {
		want(t, <-replies, outcomes...)
	}
}

// tokenReviews are for the tokens prefix-0, prefix-1 and so on.
func tokenReviews(prefix string, n int) [][]byte {
	reviews := make([][]byte, n)
	for i := range reviews {
		reviews[i] = harness.TokenReview(fmt.Sprintf("%s-%d", prefix, i))
	}
	return reviews
}

// repeatedly runs step from several goroutines, each pausing between steps,
// until stop is called or the test ends. Every step gets a number of its own.
func repeatedly(t *testing.T, goroutines int, pause time.Duration, step func(n int)) (stop func()) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Patience)
	var group sync.WaitGroup
	var steps atomic.Int64
	for range goroutines {
		group.Go(func() {
			for ctx.Err() == nil {
				step(int(steps.Add(1)))
				time.Sleep(pause)
			}
		})
	}
	stop = func() { cancel(); group.Wait() }
	t.Cleanup(stop)
	return stop
}

func request(t *testing.T, p *harness.Proxy, method, url, body string, header http.Header) harness.Response {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	check(t, err)
	r.Header.Set("Content-Type", "application/json")
	for name, values := range header {
		r.Header[name] = values
	}
	response, err := harness.Do(p.Client, r)
	check(t, err)
	return response
}

// logged returns the lines of the log that hold every one of the words.
func logged(p *harness.Proxy, words ...string) []string {
	return slices.DeleteFunc(slices.Collect(strings.Lines(p.Output())), func(line string) bool {
		return slices.ContainsFunc(words, func(word string) bool {
			return !strings.Contains(strings.ToLower(line), strings.ToLower(word))
		})
	})
}

func awaitLog(t *testing.T, p *harness.Proxy, words ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("a line of the log holds %q", words), func() bool { return len(logged(p, words...)) > 0 })
}

func readDoc(t *testing.T, name string) string {
	t.Helper()
	root, err := harness.Root()
	check(t, err)
	text, err := os.ReadFile(filepath.Join(root, "docs", name))
	check(t, err)
	return string(text)
}

// startWithoutRetries is start for tests in which each review must be one call.
func startWithoutRetries(t *testing.T, settings ...string) (*fakehook.Hook, *harness.Proxy) {
	t.Helper()
	hook := healthyHook(t)
	config := harness.Config{Webhooks: []harness.Webhook{{URL: hook.URL, Upstream: "attempts: 1", Settings: settings}}}
	return hook, harness.Start(t, harness.Options{Config: config.YAML()})
}
