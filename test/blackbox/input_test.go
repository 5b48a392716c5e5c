package blackbox

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

const (
	mebibyte = 1 << 20
	podLimit = "GOMEMLIMIT=400MiB"
)

func dial(t *testing.T, p *harness.Proxy) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", p.Address)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	return conn
}

// announce sends the head of a POST and the start of its body.
func announce(t *testing.T, conn net.Conn, length int, start []byte) {
	t.Helper()
	_, err := fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: test\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", length, start)
	check(t, err)
}

func readReply(t *testing.T, conn net.Conn) harness.Response {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(t, err)
	body, err := io.ReadAll(response.Body)
	check(t, err)
	check(t, response.Body.Close())
	return harness.Response{Code: response.StatusCode, Header: response.Header, Body: body, Outcome: response.Header.Get("Breakwater-Outcome")}
}

func TestBadRequestsNeverReachTheWebhook(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient, "path: /review")
	good := string(harness.TokenReview("good-alice"))
	for _, method := range []string{"PUT", "DELETE"} {
		got := request(t, p, method, p.URL+"/review", good, nil)
		wantStatus(t, got, 405, "bad_method")
		equal(t, "Allow", got.Header.Get("Allow"), "GET, HEAD, POST")
	}
	for _, path := range []string{"/", "/reviews", "/metrics", "/purge"} {
		wantStatus(t, p.Post(path, []byte(good)), 404, "no_route")
	}
	for _, body := range []string{
		"", "token=abc", "null", "[]", `"TokenReview"`, "{}", `{"spec":{"token":"a"}}`, `{"Kind":"TokenReview"}`, `{"kind":7}`,
		good[:len(good)-1], good + "{}", `{"kind":"TokenReview","apiVersion":"authentication.k8s.io/v1","spec":{"token":7}}`,
	} {
		t.Run(body, func(t *testing.T) { wantStatus(t, p.Post("/review", []byte(body)), 400, "bad_request") })
	}
	huge := strings.Repeat("x", mebibyte)
	contains(t, "the message", wantStatus(t, p.Post("/review", harness.TokenReview(huge)), 413, "too_large").Message, "1 MiB")
	equal(t, "calls", hook.Calls(), 0)
	want(t, p.Post("/review", []byte(good)), "allowed")
}

// wantDeferral checks for the rejection that kubectl retries.
func wantDeferral(t *testing.T, got harness.Response, outcome string) {
	t.Helper()
	equal(t, "HTTP status", want(t, got, outcome).Code, http.StatusOK)
	contains(t, "the reply", string(got.Body), `"uid":"uid","allowed":false,"status":{"code":429`)
}

func TestBodyPastTheLimitIsRefused(t *testing.T) {
	t.Parallel()
	hook := healthyHook(t)
	p := harness.Start(t, secured(certs.NewCA("front"), harness.Simple(hook.URL, patient)))
	review := harness.AdmissionReview("uid", 20*mebibyte)
	for name, body := range map[string]io.Reader{
		"with a length": bytes.NewReader(review),
		"with none":     io.MultiReader(bytes.NewReader(review)),
	} {
		r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, p.URL, body)
		check(t, err)
		got, err := harness.Do(p.Client, r)
		check(t, err)
		wantDeferral(t, got, "too_large")
		contains(t, name, string(got.Body), "20 MiB")
	}
	equal(t, "calls", hook.Calls(), 0)
	awaitMetric(t, p, 0, "breakwater_held_bytes")
}

func TestSlowClientsAreCutOff(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient)
	silent, slowHead, slowBody := dial(t, p), dial(t, p), dial(t, p)
	_, err := io.WriteString(slowHead, "POST / HTTP/1.1\r\nHost: te")
	check(t, err)
	announce(t, slowBody, 100, []byte(`{"kind":`))
	timedOut := readReply(t, slowBody)
	wantStatus(t, timedOut, 408, "slow_body")
	replay := fakehook.Start(t, fakehook.Options{}, always(fakehook.Text(408, string(timedOut.Body)).WithHeader("Content-Type", "application/json")))
	equal(t, "kube-apiserver's view of that reply", newTokenClient(t, endpoint{url: replay.URL}, "v1").login("good-ann"), login{Failed: true, Requests: 1})
	for _, conn := range []net.Conn{silent, slowHead, slowBody} {
		_, err := io.ReadAll(conn)
		check(t, err)
	}
	equal(t, "calls", hook.Calls(), 0)
	awaitMetric(t, p, 0, "breakwater_held_requests")
}

func TestBytesHeldAreBoundedWithoutSheddingLogins(t *testing.T) {
	// Not parallel: each body must arrive within the time limit on bodies.
	hook := healthyHook(t)
	p := harness.Start(t, harness.Options{Config: harness.Simple(hook.URL, patient).YAML(), Env: []string{podLimit}})
	gate := make(chan struct{})
	hook.Set(func(c fakehook.Call) fakehook.Reply {
		if c.UID == "" {
			return fakehook.Healthy(c)
		}
		return c.Admit(true).Until(gate)
	})
	review := harness.AdmissionReview("uid", 15*mebibyte)
	var held []<-chan harness.Response
	for i := range 2 {
		held = append(held, send(t.Context(), p, "/", review))
		awaitInFlight(t, hook, i+1)
	}
	wantDeferral(t, p.Post("/?timeout=1s", review), "at_capacity")
	held = append(held, send(t.Context(), p, "/", review)) // This one has time to wait.
	awaitMetric(t, p, 3, "breakwater_held_requests")
	want(t, p.Token("good-alice"), "allowed")

	close(gate)
	for _, reply := range held {
		wantAll(t, reply, "forwarded")
	}
	awaitMetric(t, p, 0, "breakwater_held_bytes")
}

func TestRequestsHeldAreBoundedAndStrangersCannotTakeThemAll(t *testing.T) {
	// Not parallel: it takes both cores for a moment, and all must be held at once.
	const perConnection = 100
	ca, hook := certs.NewCA("front"), healthyHook(t)
	options := secured(ca, harness.Simple(hook.URL, patient, alwaysAsk))
	options.Env = []string{podLimit}
	p := harness.Start(t, options)
	want(t, p.Token("good-known"), "allowed")
	gate := hold(hook, fakehook.Healthy)
	var batches []<-chan harness.Response
	crowd := func(token string, connections int) (held float64) {
		for range connections {
			// One request opens the connection, or each of the batch would open its own.
			p.Client = harness.NewClient(ca.ClientConfig(nil))
			p.Post("/", nil)
			batches = append(batches, send(t.Context(), p, "/", slices.Repeat([][]byte{harness.TokenReview(token)}, perConnection)...))
		}
		harness.Eventually(t, "each review is held or shed", func() bool {
			shed := 0
			for _, replies := range batches {
				shed += len(replies)
			}
			held = p.Metric("breakwater_held_requests")
			return int(held)+shed == len(batches)*perConnection
		})
		return held
	}
	if held := crowd("good-stranger", 64); held < 4096 || held > 6144 {
		t.Errorf("%v strangers are held, want 4,096 to 6,144", held)
	}
	if held := crowd("good-known", 24); held <= 6144 || held > 8192 {
		t.Errorf("%v requests are held, want known users let in up to 8,192", held)
	}
	wantProbes(t, p, http.StatusOK, "/livez", "/readyz")
	close(gate)
	for _, replies := range batches {
		wantAll(t, replies, "allowed", "at_capacity", "stale_allow")
	}
}

func TestServeRefusesABadConfigWithEveryProblem(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config := harness.Simple(healthyHook(t).URL, "dedline: 1s", "limits: {maxConcurrent: -1}").YAML()
	check(t, harness.Files{"bad.yaml": []byte(config)}.Write(dir))
	got := harness.Run(t, "", "serve", "--config", filepath.Join(dir, "bad.yaml"))
	equal(t, "exit code", got.Code, 1)
	lines := strings.Count(config, "\n")
	for _, part := range []string{fmt.Sprintf("bad.yaml:%d:", lines-1), "deadline", fmt.Sprintf("bad.yaml:%d:", lines), "maxConcurrent"} {
		contains(t, "the message", got.Stderr, part)
	}
}
