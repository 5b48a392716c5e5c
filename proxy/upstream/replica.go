package upstream

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"sync"

	"k8s.io/client-go/transport"

	"github.com/breakwater/breakwater/proxy/memory"
)

// maxReplicas bounds the clients that are kept while addresses come and go.
const maxReplicas = 256

// way is connections, and what adds the upstream's credentials to calls on them.
type way struct {
	*connections
	transport http.RoundTripper
}

// replicas are the clients that At has made.
type replicas struct {
	mu        sync.Mutex
	byAddress map[string]*Client
}

func (c *Client) open() error {
	var errs [2]error
	for i, w := range []*way{&c.shared, &c.spread} {
		w.connections = &connections{dial: c.dial, proxy: c.proxy, tls: c.tls, http1: w == &c.spread}
		w.transport, errs[i] = transport.HTTPWrappersForConfig(c.credentials, w.connections)
	}
	return cmp.Or(errs[:]...)
}

// connectionsFor gives a large body a connection of its own. On a shared one, a webhook
// that is slow to read it would hold up every other call, and net/http would keep half
// a MiB of buffer for it.
func (c *Client) connectionsFor(req *http.Request, route Route) *way {
	large := req.ContentLength < 0 || req.ContentLength > memory.Window
	if (route.Spread || large) && c.UsesTLS() {
		return &c.spread
	}
	return &c.shared
}

// At returns a client that dials one address, with connections of its own. The URL
// still names the webhook, in the Host header and for its certificate. An empty
// address means the URL's own.
func (c *Client) At(address string) *Client {
	if address == "" {
		return c
	}
	c.replicas.mu.Lock()
	defer c.replicas.mu.Unlock()
	if replica, ok := c.replicas.byAddress[address]; ok {
		return replica
	}
	if len(c.replicas.byAddress) >= maxReplicas {
		clear(c.replicas.byAddress) // their connections end at the idle time-out
	}
	replica := *c
	replica.address, replica.replicas = address, new(replicas)
	replica.dial = func(ctx context.Context, network, _ string) (net.Conn, error) { return c.dial(ctx, network, address) }
	_ = replica.open() // these credentials have been wrapped once already
	c.replicas.byAddress[address] = &replica
	return &replica
}

// Close ends idle connections. Calls in flight go on, and their connections end
// at the idle time-out.
func (c *Client) Close() {
	c.shared.closeIdle()
	c.spread.closeIdle()
	c.replicas.mu.Lock()
	defer c.replicas.mu.Unlock()
	for _, replica := range c.replicas.byAddress {
		replica.Close()
	}
}
