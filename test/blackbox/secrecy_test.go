package blackbox

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

// marker is part of every token and credential in this file.
const marker = "m4rk3r9f1c77d2e8b0"

func wantNoMarker(t *testing.T, where, text string) {
	t.Helper()
	forms := []string{marker, hex.EncodeToString([]byte(marker))}
	// In base64 it takes one of three forms, by where it starts.
	for offset := range 3 {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(marker[offset:offset+15])))
	}
	for _, form := range forms {
		if at := strings.Index(text, form); at >= 0 {
			t.Errorf("a token reached %s: %q", where, text[max(0, at-200):min(len(text), at+100)])
		}
	}
}

// onTheWire answers with bytes that need not be HTTP.
func onTheWire(text string) fakehook.Reply {
	return fakehook.Reply{Raw: func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, text)
			_ = conn.Close()
		}
	}}
}

// echoes are the ways in which a careless webhook hands a token back.
func echoes(c fakehook.Call) []fakehook.Reply {
	token := fakehook.Quote(c.Token)
	return []fakehook.Reply{
		c.Allow("alice"),
		c.Deny(),
		c.Answer(`{"error":` + token + `}`),
		c.Answer(`{"authenticated":true,"user":{"username":"alice"},"error":` + token + `}`),
		c.Answer(`{"authenticated":true,"user":{"username":"alice","extra":{"token":[` + token + `]}}}`),
		c.Answer(`{"authenticated":` + token + `}`),
		c.Deny().WithStatus(401),
		fakehook.Text(403, c.Token),
		fakehook.Text(500, c.Token),
		fakehook.Text(200, c.Token),
		fakehook.Text(200, `{"kind":`+token+`}`),
		fakehook.Text(200, `{"Spec":{"token":`+token+`},"status":{"authenticated":true}}`),
		fakehook.Text(302, "").WithHeader("Location", "/login?token="+c.Token),
		c.Allow("alice").WithHeader("Content-Type", "application/json; token="+c.Token),
		onTheWire(c.Token + "\r\n\r\n"),
		onTheWire("HTTP/1.1 500 " + c.Token + "\r\n\r\n"),
		onTheWire("HTTP/1.1 200 OK\r\nContent-Length: " + c.Token + "\r\n\r\n"),
		onTheWire("HTTP/1.1 204 No Content\r\n\r\n" + c.Token),
	}
}

func TestNoTokenReachesAnyOutput(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"enforce", "observe"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			hook := healthyHook(t)
			options := stateful(t, hook, "mode: "+mode, withCanary)
			options.Config += "log: {level: debug}\n"
			options.Files = harness.Files{"canary.token": []byte("good-canary-" + marker)}
			hook.Set(func(c fakehook.Call) fakehook.Reply { return c.Allow("canary") })
			p := harness.Start(t, options)
			credential := http.Header{"Authorization": {"Bearer " + marker}}

			for i := range echoes(fakehook.Call{}) {
				hook.Set(func(c fakehook.Call) fakehook.Reply { return echoes(c)[i] })
				review := string(harness.TokenReview(fmt.Sprint("token-", marker, "-", i)))
				for range 2 {
					// An identity must reach its caller unaltered, even one that holds the
					// token. The state file shows that the cache does not keep it so.
					if got := request(t, p, "POST", p.URL, review, credential); got.User() == "" && got.Outcome != "forwarded" {
						wantNoMarker(t, fmt.Sprintf("reply %d, %s", i, got.Outcome), fmt.Sprint(got.Header, string(got.Body)))
					}
					wantNoMarker(t, "/status", string(p.Admin("/status").Body))
				}
			}
			hook.Set(fakehook.Broken)
			for _, body := range []string{marker, `{"kind":"` + marker + `"}`, `{"kind":"TokenReview","spec":"` + marker + `"}`} {
				wantNoMarker(t, "a refusal", string(p.Post("/", []byte(body)).Body))
			}
			purge(t, p, `{"token":"`+marker+`"}`)
			wantNoMarker(t, "/metrics", string(p.Admin("/metrics").Body))
			check(t, p.Stop())
			wantNoMarker(t, "the log", p.Output())
			state, err := os.ReadFile(stateFile(options))
			check(t, err)
			wantNoMarker(t, "the state file", string(state))
		})
	}
}
