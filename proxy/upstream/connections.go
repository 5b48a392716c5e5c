package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/transport"

	"github.com/breakwater/breakwater/proxy/memory"
)

const (
	handshakeTimeout = 10 * time.Second
	// idleTimeout is under the minute after which many load balancers forget a
	// connection without telling either end.
	idleTimeout = 50 * time.Second
	// maxAge is how long connections take new calls. Behind a balancer, a backend
	// that was added since gets its share only from new ones.
	maxAge = 5 * time.Minute
	// minLife tells a pool that a call itself opened from one that came after it.
	minLife    = 50 * time.Millisecond
	maxIdle    = 256
	maxHeaders = 64 << 10
)

// pools are the connections to all of a webhook's replicas.
type pools struct {
	mu    sync.Mutex
	byWay map[way]*pool
	// renewed is when they were last all left behind, with those of replicas that have gone.
	renewed time.Time
	// moved is the last redirect that a streamed body met.
	moved atomic.Pointer[redirect]
}

type way struct {
	address string
	http1   bool
}

// pool can be left behind. Calls in flight keep their connections, which close once they are idle.
type pool struct {
	connections     *http.Transport
	withCredentials http.RoundTripper
	opened          time.Time
	// multiplexed is set once HTTP/2 is agreed, when all calls share one connection.
	multiplexed atomic.Bool
	// answered is when, since opened, it last had a reply.
	answered atomic.Int64
}

func (p *pool) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := p.withCredentials.RoundTrip(req)
	if err == nil {
		p.answered.Store(int64(time.Since(p.opened)))
	}
	return resp, err
}

// poolFor gives a large body a connection of its own. On a shared one, a webhook
// that is slow to read it would hold up every other call, and net/http would keep half
// a MiB of buffer for it.
func (c *Client) poolFor(req *http.Request, route Route) *pool {
	large := req.ContentLength < 0 || req.ContentLength > memory.Window
	key := way{c.address, (route.Spread || large) && c.UsesTLS()}
	c.pools.mu.Lock()
	defer c.pools.mu.Unlock()
	if time.Since(c.pools.renewed) > maxAge {
		c.pools.renew()
	}
	if c.pools.byWay[key] == nil {
		c.pools.byWay[key] = c.newPool(key.http1)
	}
	return c.pools.byWay[key]
}

func (ps *pools) renew() {
	for _, p := range ps.byWay {
		p.connections.CloseIdleConnections()
	}
	ps.byWay, ps.renewed = map[way]*pool{}, time.Now()
}

func (c *Client) newPool(http1 bool) *pool {
	p := &pool{opened: time.Now()}
	secure := c.tls.Clone()
	secure.VerifyConnection = func(state tls.ConnectionState) error {
		p.multiplexed.Store(state.NegotiatedProtocol == "h2")
		return nil
	}
	p.connections = &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			return c.dial(ctx, network, cmp.Or(c.address, address))
		},
		Proxy:               http.ProxyURL(c.proxy),
		TLSClientConfig:     secure,
		TLSHandshakeTimeout: handshakeTimeout,
		ForceAttemptHTTP2:   !http1,
		// Every call shares one HTTP/2 connection, so a silent one must go soon.
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 5 * time.Second, PingTimeout: 5 * time.Second, MaxReceiveBufferPerStream: memory.Window},
		MaxIdleConnsPerHost:    maxIdle,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeaders,
	}
	p.withCredentials, _ = transport.HTTPWrappersForConfig(c.credentials, p.connections) // New has tried this
	return p
}

// LeaveIfSilent leaves the HTTP/2 connection that a slow call went out on, if it
// has had no reply since. Behind a balancer, the next may reach another backend.
// It reports whether calls now take another connection than that one.
func (c *Client) LeaveIfSilent(sent time.Time) bool {
	c.pools.mu.Lock()
	defer c.pools.mu.Unlock()
	key := way{address: c.address}
	switch p := c.pools.byWay[key]; {
	case p == nil:
		return false
	case p.opened.Sub(sent) > minLife:
		return c.UsesTLS() && (p.multiplexed.Load() || p.answered.Load() == 0)
	case !p.multiplexed.Load() || p.answered.Load() > max(0, int64(sent.Sub(p.opened))):
		return false
	default:
		p.connections.CloseIdleConnections()
		c.pools.byWay[key] = c.newPool(false)
		return true
	}
}

// Close ends idle connections. Calls in flight go on, and their connections end
// at the idle time-out.
func (c *Client) Close() {
	c.pools.mu.Lock()
	defer c.pools.mu.Unlock()
	c.pools.renew()
}
