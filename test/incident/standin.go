package main

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/kube"
)

const (
	standInAdmin = "admin"
	// allowKept is how long kube-apiserver keeps an allow whatever its cache TTL.
	allowKept = 10 * time.Second
)

// standIn sends a proxy the reviews that kube-apiserver would, at a small part of
// its cost, so that ten rigs fit on one machine.
type standIn struct {
	url    string
	client *http.Client

	mu      sync.Mutex
	allowed map[string]time.Time
}

func newStandIn(proxy *contender.Proxy) *standIn {
	return &standIn{url: proxy.URL + "/v1beta1?timeout=30s", client: harness.NewClient(proxy.TLS), allowed: map[string]time.Time{}}
}

func (s *standIn) authenticate(ctx context.Context, token string) error {
	s.mu.Lock()
	kept := time.Since(s.allowed[token]) < allowKept
	s.mu.Unlock()
	if kept || token == standInAdmin {
		return nil
	}
	reply, err := harness.Post(ctx, s.client, s.url, harness.TokenReview(token))
	if err != nil {
		return err
	}
	if reply.User() == "" {
		return &kube.StatusError{Code: http.StatusUnauthorized, Body: reply.String()}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.allowed[token] = time.Now()
	return nil
}
