package main

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net"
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
	reviewEnd    = `"},"status":{"user":{}}}`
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

// review is a TokenReview as kube-apiserver writes it, reused for many tokens.
type review []byte

func newReview() review {
	encode := func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) }
	claims := `{"iss":"https://login.example.com","aud":"kubernetes","sub":"user","exp":4102444800,"groups":["` +
		strings.Repeat(`developers","`, 22) + `staff"]}`
	start := `{"kind":"TokenReview","apiVersion":"authentication.k8s.io/v1","metadata":{},"spec":{"token":"` +
		encode(`{"alg":"RS256"}`) + "." + encode(claims) + "."
	return review(start + strings.Repeat("s", reviewSize-len(start)-len(reviewEnd)) + reviewEnd)
}

func (r review) set(t token) { t.appendIdentity(r[identityAt:identityAt]) }

// check makes sure that a reply is the verdict on this very token, so that a
// contender gains nothing by shedding load or by mixing up its cache.
func (t token) check(status int, reply []byte) error {
	want := append(make([]byte, 0, 64), `"authenticated":false`...)
	if t.good {
		want = t.appendIdentity(append(want[:0], `"username":"`...))
	}
	if status != http.StatusOK || !bytes.Contains(reply, want) {
		return fmt.Errorf("got %d %.300q, want 200 with %s", status, reply, want)
	}
	return nil
}

// webhook answers at once and parses nothing, to leave the CPU to the proxy.
// Like most real ones, it echoes the spec.
type webhook struct {
	address string
	server  *http.Server
	calls   atomic.Int64
}

func startWebhook() (*webhook, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	w := &webhook{address: listener.Addr().String()}
	w.server = &http.Server{Handler: w, ReadHeaderTimeout: time.Minute}
	go func() { _ = w.server.Serve(listener) }() // A failure shows as failed requests.
	return w, nil
}

func (w *webhook) stop() { _ = w.server.Close() }

func (w *webhook) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	w.calls.Add(1)
	body := make([]byte, reviewSize, reviewSize+160)
	if _, err := io.ReadFull(r.Body, body); err != nil {
		http.Error(out, err.Error(), http.StatusInternalServerError)
		return
	}
	reply, identity := body[:identityAt+identitySize], body[identityAt:identityAt+identitySize]
	if identity[0] == 'G' {
		reply = fmt.Appendf(reply, `"},"status":{"authenticated":true,"user":{"username":"%s","uid":"%[1]s","groups":["developers","staff"]}}}`, identity)
	} else {
		reply = append(reply, `"},"status":{"authenticated":false}}`...)
	}
	out.Header().Set("Content-Type", "application/json")
	out.Header().Set("Content-Length", strconv.Itoa(len(reply)))
	_, _ = out.Write(reply)
}
