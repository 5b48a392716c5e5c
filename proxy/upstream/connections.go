package upstream

import (
	"crypto/tls"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/proxy/memory"
)

const (
	handshakeTimeout = 10 * time.Second
	// idleTimeout is under the minute after which many load balancers forget a
	// connection without telling either end.
	idleTimeout = 50 * time.Second
	// maxAge is how long connections take new calls. Behind a balancer, a backend
	// that was added since gets its share only from new ones.
	maxAge     = 5 * time.Minute
	maxIdle    = 256
	maxHeaders = 64 << 10
)

// connections are a pool that can be left behind. Calls in flight keep their
// connections, which close once they are idle.
type connections struct {
	dial  DialFunc
	proxy *url.URL
	tls   *tls.Config
	http1 bool

	current atomic.Pointer[pool]
}

type pool struct {
	*http.Transport
	opened time.Time
	// multiplexed is set once HTTP/2 is agreed, when all calls share one connection.
	multiplexed atomic.Bool
	// answered is when, since opened, it last had a reply.
	answered atomic.Int64
}

func (c *connections) RoundTrip(req *http.Request) (*http.Response, error) {
	p := c.current.Load()
	if p == nil || time.Since(p.opened) > maxAge {
		p = c.replace(p)
	}
	resp, err := p.RoundTrip(req)
	if err == nil {
		p.answered.Store(int64(time.Since(p.opened)))
	}
	return resp, err
}

// replace returns the pool that follows old.
func (c *connections) replace(old *pool) *pool {
	p := &pool{opened: time.Now()}
	secure := c.tls.Clone()
	secure.VerifyConnection = func(state tls.ConnectionState) error {
		p.multiplexed.Store(state.NegotiatedProtocol == "h2")
		return nil
	}
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(!c.http1)
	p.Transport = &http.Transport{
		DialContext:         c.dial,
		Proxy:               http.ProxyURL(c.proxy),
		TLSClientConfig:     secure,
		TLSHandshakeTimeout: handshakeTimeout,
		Protocols:           protocols,
		// Every call shares one HTTP/2 connection, so a silent one must go soon.
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 5 * time.Second, PingTimeout: 5 * time.Second, MaxReceiveBufferPerStream: memory.Window},
		MaxIdleConnsPerHost:    maxIdle,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeaders,
	}
	swapped := c.current.CompareAndSwap(old, p)
	if swapped && old != nil {
		old.CloseIdleConnections()
	}
	return c.current.Load()
}

func (c *connections) closeIdle() {
	if p := c.current.Load(); p != nil {
		p.CloseIdleConnections()
	}
}

// LeaveIfSilent leaves the HTTP/2 connection that a slow call went out on, if it
// has had no reply since. Behind a balancer, the next may reach another backend.
// It reports whether calls now take another connection than that one.
func (c *Client) LeaveIfSilent(sent time.Time) bool {
	p := c.shared.current.Load()
	switch {
	case p == nil:
		return false
	case p.opened.Sub(sent) > minLife:
		return c.UsesTLS() && (p.multiplexed.Load() || p.answered.Load() == 0)
	case !p.multiplexed.Load() || p.answered.Load() > max(0, int64(sent.Sub(p.opened))):
		return false
	default:
		c.shared.replace(p)
		return true
	}
}

// minLife tells a pool that a call itself opened from one that came after it.
const minLife = 50 * time.Millisecond
