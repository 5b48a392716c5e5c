package proxy

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/pipeline"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/event"
	"github.com/breakwater/breakwater/proxy/status"
)

// marker is in every token that a test searches for.
const marker = "SECRET"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a proxy before an in-memory webhook. It works only on fake time.
type rig struct {
	*testing.T
	replicas []string
	// upstream holds further keys of that section.
	upstream []string
	proxy    *Proxy
	hook     *fakeWebhook
	log      *zap.Logger
	logs     *observer.ObservedLogs
	// host, timeout and stateDir take effect at the next start or reload.
	host     string
	timeout  time.Duration
	stateDir string
	// seed fixes the secret and every jitter.
	seed    uint64
	callers sync.WaitGroup
}

// onFakeTime runs a test with a rig that it has yet to start.
func onFakeTime(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.DebugLevel)
		r := &rig{T: t, hook: startFakeWebhook(), log: zap.New(core), logs: logs, host: "a.test", timeout: time.Minute}
		defer func() {
			r.stop()
			r.hook.close()
		}()
		test(r)
	})
}

// plan makes a plan of one webhook. Each setting is a key and value in YAML's flow style.
func (r *rig) plan(settings ...string) *Plan {
	r.Helper()
	upstream := fmt.Sprintf("upstream: {url: 'http://%s', timeout: %s, replicas: [%s], %s}", r.host, r.timeout, strings.Join(r.replicas, ", "), strings.Join(r.upstream, ", "))
	text := "apiVersion: breakwater/v1\nwebhooks: [{" + strings.Join(append([]string{upstream}, settings...), ", ") + "}]"
	cfg, err := config.Parse("breakwater.yaml", []byte(text))
	if err != nil {
		r.Fatal(err)
	}
	plan, err := prepare(cfg, r.environment())
	if err != nil {
		r.Fatal(err)
	}
	return plan
}

func (r *rig) environment() environment {
	random := rand.New(rand.NewPCG(r.seed, 1))
	var mu sync.Mutex
	return environment{
		dial:   r.hook.dial,
		secret: func() cache.Secret { return sha256.Sum256(fmt.Append(nil, r.seed, time.Now().UnixNano())) },
		random: func() float64 {
			mu.Lock()
			defer mu.Unlock()
			return random.Float64()
		},
	}
}

func (r *rig) parts() *pipeline.Parts { return r.proxy.current()[0].webhook.parts }

func (r *rig) start(settings ...string) {
	r.Helper()
	r.stop()
	r.proxy = New(r.plan(settings...), r.stateDir, r.log)
	synctest.Wait()
}

func (r *rig) reload(settings ...string) {
	r.Helper()
	r.proxy.Apply(r.plan(settings...))
	synctest.Wait()
}

func (r *rig) stop() {
	r.callers.Wait()
	if r.proxy != nil {
		r.proxy.Close()
		r.proxy = nil
		synctest.Wait()
	}
}

// pass lets time go by, and everything that is due by then happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// result is what a caller saw.
type result struct {
	*httptest.ResponseRecorder
	outcome event.Outcome
	took    time.Duration
}

func post(ctx context.Context, target, body string) *http.Request {
	return httptest.NewRequestWithContext(ctx, http.MethodPost, target, strings.NewReader(body))
}

func (r *rig) serve(req *http.Request) result {
	began, w := time.Now(), httptest.NewRecorder()
	r.proxy.ServeHTTP(w, req)
	return result{w, event.Outcome(w.Header().Get("Breakwater-Outcome")), time.Since(began)}
}

func (r *rig) ask(body string) result { return r.serve(post(r.Context(), "/", body)) }

// begin sends a request and returns once it is answered or waiting.
func (r *rig) begin(req *http.Request) <-chan result {
	done := make(chan result, 1)
	r.callers.Go(func() { done <- r.serve(req) })
	synctest.Wait()
	return done
}

func (r *rig) beginAsking(body string) <-chan result { return r.begin(post(r.Context(), "/", body)) }

func (r *rig) check(got result, want event.Outcome) result {
	r.Helper()
	if got.outcome != want {
		r.Fatalf("outcome %s, want %s: HTTP %d %.200s", got.outcome, want, got.Code, got.Body)
	}
	return got
}

// expect reviews a token once for each outcome.
func (r *rig) expect(token string, outcomes ...event.Outcome) {
	r.Helper()
	for _, want := range outcomes {
		r.check(r.ask(tokenReview(token)), want)
	}
}

func (r *rig) expectCalls(token string, want int) {
	r.Helper()
	if got := r.hook.callsFor(token); got != want {
		r.Fatalf("the webhook had %d calls for %q, want %d", got, token, want)
	}
}

func (r *rig) status() status.Webhook { return r.proxy.Status()[0] }

func (r *rig) logged(snippet string) int { return r.logs.FilterMessageSnippet(snippet).Len() }

func tokenReview(token string) string {
	return fmt.Sprintf(`{"kind":"TokenReview","apiVersion":"authentication.k8s.io/v1","spec":{"token":%q}}`, token)
}

func accessReview(user string) string {
	return fmt.Sprintf(`{"kind":"SubjectAccessReview","apiVersion":"authorization.k8s.io/v1","spec":{"user":%q}}`, user)
}

func admissionReview(padding int) string {
	return `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":"u-1"}}` + strings.Repeat(" ", padding)
}

func jwt(claims, signature string) string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + "." + signature
}

func accessTo(user string, resource int) string {
	return fmt.Sprintf(`{"kind":"SubjectAccessReview","apiVersion":"authorization.k8s.io/v1","spec":{"user":%q,"resourceAttributes":{"name":"r-%d"}}}`, user, resource)
}

func admissionBy(user, object string) string {
	return fmt.Sprintf(`{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":%q,"userInfo":{"username":%q}}}`, object, user)
}

func named(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}
