package main

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/breakwater/breakwater/test/internal/certs"
)

// signpost is kube-apiserver's one token webhook. It answers a review with a 307
// to the trial whose id starts the token. So kube-apiserver's own client calls
// each contender, and meets its resets, refusals and HTTP version at first hand.
type signpost struct{ *httptest.Server }

func startSignpost(ca *certs.CA, trials []*trial) *signpost {
	byID := map[string]*trial{}
	for _, t := range trials {
		byID[t.id] = t
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Spec struct{ Token string } }
		_ = json.NewDecoder(r.Body).Decode(&review) // What is unreadable names no trial.
		id, _, _ := strings.Cut(review.Spec.Token, "-")
		// The port of a trial that has ended may be another program's by now.
		if t := byID[id]; t != nil && !t.stopped.Load() {
			http.Redirect(w, r, t.url+"/?"+r.URL.RawQuery, http.StatusTemporaryRedirect)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Server().TLS()}, MinVersion: tls.VersionTLS12}
	// One connection must take any burst, or the handshakes would smooth it.
	server.Config.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 20_000}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	return &signpost{server}
}
