package main

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const (
	reviewSize = 1024
	// A review ends with its token's identity: G or B for good or bad, and a number.
	identitySize = 1 + 12
	reviewEnd    = `"},"status":{"user":{}}}` + "\n"
	identityAt   = reviewSize - len(reviewEnd) - identitySize
)

// token is a JWT, as a token of this size would be, unique in its signature.
type token struct {
	good   bool
	number int
}

func (t token) appendIdentity(to []byte) []byte {
	mark := byte('B')
	if t.good {
		mark = 'G'
	}
	return fmt.Appendf(to, "%c%012d", mark, t.number)
}

// reviewStart is a TokenReview as kube-apiserver writes it, up to the identity.
var reviewStart = func() string {
	encode := func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) }
	claims := `{"iss":"https://login.example.com","aud":"kubernetes","sub":"user","exp":4102444800,"groups":["` +
		strings.Repeat(`developers","`, 22) + `staff"]}`
	start := `{"kind":"TokenReview","apiVersion":"authentication.k8s.io/v1","metadata":{},"spec":{"token":"` +
		encode(`{"alg":"RS256"}`) + "." + encode(claims) + "."
	return start + strings.Repeat("s", identityAt-len(start))
}()

func (t token) review() []byte {
	return append(t.appendIdentity(append(make([]byte, 0, reviewSize), reviewStart...)), reviewEnd...)
}

// check makes sure that a reply is the verdict on this very token, so that a
// contender gains nothing by shedding load or by mixing up its cache.
func (t token) check(got reply) error {
	want := append(make([]byte, 0, 64), `"authenticated":false`...)
	if t.good {
		want = t.appendIdentity(append(want[:0], `"username":"`...))
	}
	if got.status != http.StatusOK || !bytes.Contains(got.body, want) {
		return fmt.Errorf("got %d %.300q, want 200 with %s", got.status, got.body, want)
	}
	return nil
}

// instantHook answers a token at once and parses nothing, to leave the CPU to the
// proxy. Like most real webhooks, it echoes the spec.
type instantHook struct {
	address string
	groups  string
	calls   atomic.Int64
	// failWith, unless zero, is the status of every reply.
	failWith atomic.Int64
}

// startInstantHook puts each user in so many groups, with names of 36 bytes.
func (r *rig) startInstantHook(groups int) (_ *instantHook, err error) {
	names := make([]string, groups)
	for i := range names {
		names[i] = fmt.Sprintf(`"%08d-0000-4000-8000-000000000000"`, i)
	}
	h := &instantHook{groups: strings.Join(names, ",")}
	h.address, err = r.serve(h)
	return h, err
}

func (r *rig) serve(handler http.Handler) (address string, err error) {
	listener, err := listen("")
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // A failure shows as failed requests.
	r.later(func() { _ = server.Close() })
	return listener.Addr().String(), nil
}

func (h *instantHook) url() string { return "http://" + h.address }

func (h *instantHook) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	h.calls.Add(1)
	body := make([]byte, reviewSize, reviewSize+128+len(h.groups))
	if _, err := io.ReadFull(r.Body, body); err != nil {
		http.Error(out, err.Error(), http.StatusInternalServerError)
		return
	}
	if status := h.failWith.Load(); status != 0 {
		out.WriteHeader(int(status))
		return
	}
	answer, identity := body[:identityAt+identitySize], body[identityAt:identityAt+identitySize]
	if identity[0] == 'G' {
		answer = fmt.Appendf(answer, `"},"status":{"authenticated":true,"user":{"username":"%s","uid":"%[1]s","groups":[%s]}}}`, identity, h.groups)
	} else {
		answer = append(answer, `"},"status":{"authenticated":false}}`...)
	}
	out.Header().Set("Content-Type", "application/json")
	out.Header().Set("Content-Length", strconv.Itoa(len(answer)))
	_, _ = out.Write(answer)
}
