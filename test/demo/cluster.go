package main

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/breakwater/breakwater/test/internal/fakehook"
	"github.com/breakwater/breakwater/test/internal/harness"
)

const (
	workers         = 13
	nodes           = 50
	badPerSecond    = 25
	loginsPerSecond = 2
	// patience is a kubelet's time limit on a status update.
	patience = 10 * time.Second
	// recently is how long a node still shows as in after a success.
	recently = 5 * time.Second
)

// caller is who presents a token.
type caller int

const (
	node caller = iota
	badToken
	newLogin
)

// sample is one finished request.
type sample struct {
	caller caller
	ended  time.Time
	took   time.Duration
	in     bool
}

// cluster is one webhook and the callers that depend on it.
type cluster struct {
	hook *fakehook.Hook
	// url is where reviews are sent: the webhook, or the proxy before it.
	url    string
	client *http.Client

	mu      sync.Mutex
	samples []sample
	// lastIn is when each node last got in.
	lastIn map[string]time.Time
}

func healthy(c fakehook.Call) fakehook.Reply { return fakehook.Healthy(c).After(20 * time.Millisecond) }

func newCluster() (*cluster, error) {
	hook, err := fakehook.Listen(fakehook.Options{Workers: workers}, healthy)
	if err != nil {
		return nil, err
	}
	return &cluster{hook: hook, url: hook.URL, client: harness.NewClient(nil), lastIn: map[string]time.Time{}}, nil
}

func nodeToken(n int) string { return fmt.Sprint("good-node-", n) }

// join authenticates every node once, as a running cluster has.
func (c *cluster) join(ctx context.Context) error {
	for n := range nodes {
		reply, err := harness.Post(ctx, c.client, c.url, harness.TokenReview(nodeToken(n)))
		if err != nil {
			return err
		}
		if reply.User() == "" {
			return fmt.Errorf("node %d was turned away while the webhook was healthy: %v", n, reply)
		}
		c.lastIn[nodeToken(n)] = time.Now()
	}
	return nil
}

func (c *cluster) review(ctx context.Context, who caller, token string) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, err := harness.Post(ctx, c.client, c.url, harness.TokenReview(token))
	in := err == nil && reply.User() != ""

	c.mu.Lock()
	defer c.mu.Unlock()
	c.samples = append(c.samples, sample{caller: who, ended: time.Now(), took: reply.Took, in: in})
	if who == node && in {
		c.lastIn[token] = time.Now()
	}
}

// nodesIn counts the nodes that got in recently.
func (c *cluster) nodesIn() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	count := 0
	for _, at := range c.lastIn {
		if time.Since(at) < recently {
			count++
		}
	}
	return count
}
