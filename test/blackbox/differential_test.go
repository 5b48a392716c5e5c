package blackbox

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/fakehook"
)

const differentialCases = 600

// dialect draws the replies that a healthy webhook might give. The same seed
// gives the same reply.
type dialect struct{ *rand.Rand }

func newDialect(seed int) dialect { return dialect{rand.New(rand.NewPCG(1, uint64(seed)))} }

func pick[T any](d dialect, choices ...T) T { return choices[d.IntN(len(choices))] }

// object joins the members that are not empty, in any order.
func (d dialect) object(members ...string) string {
	var kept []string
	for _, i := range d.Perm(len(members)) {
		if members[i] != "" {
			kept = append(kept, members[i])
		}
	}
	return "{" + strings.Join(kept, pick(d, ",", " ,\n\t")) + "}"
}

func (d dialect) tokenStatus(c fakehook.Call) string {
	user := d.object(
		pick(d, `"username":"alice"`, `"username":"zo\u00eb <\"z\"> 😀"`, `"username":""`, `"Username":"root"`),
		pick(d, "", `"uid":"42"`, `"uid":null`),
		pick(d, "", `"groups":["b","a","b"]`, `"groups":[]`, `"groups":null`),
		pick(d, "", `"extra":{"scopes":["x","y"],"spec":[],"a/b":null}`),
		pick(d, "", `"email":"alice@example.com"`))
	return d.object(
		pick(d, `"authenticated":true`, `"authenticated":true`, `"authenticated":true`, `"\u0061uthenticated":true`,
			`"authenticated":false`, `"authenticated":null`, `"Authenticated":true`, "",
			`"authenticated":true,"authenticated":false`, `"authenticated":false,"authenticated":true`),
		pick(d, `"user":`+user, `"user":`+user, `"user":null`, ""),
		pick(d, "", "", `"error":""`, `"error":"expired"`, `"error":`+fakehook.Quote("no such token: "+c.Token)),
		pick(d, "", "", `"audiences":[]`, `"audiences":["`+apiAudience+`","vault"]`, `"audiences":["vault"]`),
		pick(d, "", `"spec":{"ttl":1e400}`))
}

func (d dialect) accessStatus() string {
	return d.object(
		pick(d, `"allowed":true`, `"allowed":true`, `"allowed":false`, `"Allowed":true`, "", `"allowed":true,"allowed":false`),
		pick(d, "", "", `"denied":true`, `"denied":false`, `"Denied":true`),
		pick(d, "", `"reason":"by rule \"7\" \u2713"`),
		pick(d, "", "", "", `"evaluationError":"a role is missing"`),
		pick(d, "", `"rule":{"id":7}`))
}

func (d dialect) reply(c fakehook.Call) fakehook.Reply {
	code, status := pick(d, 200, 200, 201, 202), d.accessStatus
	if c.Kind == "TokenReview" {
		code, status = pick(d, code, code, code, code, pick(d, 400, 401, 403)), func() string { return d.tokenStatus(c) }
	}
	body := d.object(
		pick(d, "", `"kind":"`+c.Kind+`"`, `"kind":""`),
		pick(d, "", `"apiVersion":"`+c.APIVersion+`"`),
		pick(d, "", `"metadata":{"creationTimestamp":null}`),
		pick(d, "", `"spec":`+string(c.Spec), `"spec":{}`),
		pick(d, "", `"vendor":[{"spec":"kept"},1.50]`),
		pick(d, `"status":`+status(), `"status":`+status(), `"status":`+status(), `"status":`+status(),
			`"status":`+status()+`,"status":`+status(), pick(d, "", `"status":null`, `"Status":`+status())))
	if code >= 400 {
		body = pick(d, body, "", "Unauthorized: "+c.Token)
	}
	reply := fakehook.Text(code, pick(d, "", "\n ")+body+pick(d, "", "\n")).
		WithHeader("Content-Type", pick(d, "application/json", "application/json; charset=utf-8", "text/plain; charset=utf-8", ""))
	if d.IntN(4) == 0 && strings.Contains(c.Header.Get("Accept-Encoding"), "gzip") {
		return compressed(reply)
	}
	return reply
}

func compressed(reply fakehook.Reply) fakehook.Reply {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(reply.Body) // A buffer takes every write.
	_ = w.Close()
	reply.Body = packed.Bytes()
	return reply.WithHeader("Content-Encoding", "gzip")
}

// differ asks each question twice of three clients, to show what they cache:
// one goes straight to the webhook, one through Breakwater, and one meets
// Breakwater's cache. It returns how many different results it saw.
func differ[R comparable](t *testing.T, newClient func(url string) func(subject string) R) int {
	t.Helper()
	hook, p := start(t, patient, "breaker: {failures: 1, openFor: 10m}")
	direct, through, replayed := newClient(hook.URL), newClient(p.URL), newClient(p.URL)
	seen := map[[2]R]bool{}
	for seed := range differentialCases {
		hook.Set(func(c fakehook.Call) fakehook.Reply { return newDialect(seed).reply(c) })
		subject := fmt.Sprintf("subject-%04d", seed)
		expected := [2]R{direct(subject), direct(subject)}
		seen[expected] = true
		for _, client := range []func(string) R{through, replayed} {
			if got := [2]R{client(subject), client(subject)}; got != expected {
				reply := newDialect(seed).reply(hook.Last())
				t.Fatalf("seed %d: the webhook replied %d %v %q\n got %+v\nwant %+v", seed, reply.Status, reply.Header, reply.Body, got, expected)
			}
		}
	}
	metrics := p.Metrics()
	equal(t, "replies taken for faults", metrics.Sum("breakwater_upstream_calls_total", "result=failed"), 0)
	if hits := metrics.Sum("breakwater_cache_hits_total"); hits < differentialCases/2 {
		t.Errorf("only %v replies came from the cache", hits)
	}
	return len(seen)
}

func TestTokenClientSeesNoDifference(t *testing.T) {
	t.Parallel()
	for _, version := range versions() {
		kinds := differ(t, func(url string) func(string) login { return newTokenClient(t, endpoint{url: url}, version).login })
		if kinds < 20 {
			t.Errorf("the replies led to only %d different results", kinds)
		}
	}
}

func TestAccessClientSeesNoDifference(t *testing.T) {
	t.Parallel()
	for _, version := range versions() {
		kinds := differ(t, func(url string) func(string) access {
			client := newAccessClient(t, endpoint{url: url}, version)
			return func(user string) access { return client.authorize(listPods(user)) }
		})
		if kinds < 8 {
			t.Errorf("the replies led to only %d different results", kinds)
		}
	}
}

func TestReplyHoldsOnlyWhatKubeAPIServerUses(t *testing.T) {
	t.Parallel()
	hook, p := start(t, patient)
	hook.Set(always(compressed(fakehook.Text(201,
		`{"vendor":{"n":12345678901234567890},"spec":{"token":"opaque"},"status":{"authenticated":true,"future":"unread"}}`))))
	for _, outcome := range []string{"allowed", "cached_allow"} {
		got := want(t, p.Token("opaque"), outcome)
		equal(t, "HTTP status", got.Code, 201)
		equal(t, outcome, string(got.Body), `{"kind":"TokenReview","apiVersion":"authentication.k8s.io/v1","status":{"authenticated":true}}`)
		equal(t, "echoes the token", bytes.Contains(got.Body, []byte("opaque")), false)
	}
}
