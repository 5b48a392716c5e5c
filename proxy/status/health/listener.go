package health

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// maxCallers is more kube-apiservers than a control plane has.
	maxCallers = 16
	// callerMemory is how long a caller counts while only others call.
	callerMemory = time.Hour
)

// Listener is the certificates at the review listener, which bear on every webhook.
// Either field may be nil.
type Listener struct {
	Own     *x509.Certificate
	Callers *Callers
}

// Certificates returns its own, and the callers' that ends first.
func (l Listener) Certificates() []Certificate {
	return Known(Certificate{Serving, l.Own}, Certificate{Caller, l.Callers.firstToEnd()})
}

// Callers remembers the certificate that each caller last used. It hears of requests,
// not of handshakes: kube-apiserver's connection outlives its certificate, and the
// next one, made at a restart, would be refused.
type Callers struct {
	mu   sync.Mutex
	seen []caller // the latest is last
}

type caller struct {
	host  string
	chain []*x509.Certificate
	at    time.Time
}

// Saw takes note of a request. A renewed certificate replaces the old one, since it
// has the same subject and comes from the same host.
func (c *Callers) Saw(address string, state *tls.ConnectionState) {
	if state == nil || len(state.VerifiedChains) == 0 {
		return
	}
	latest := caller{address[:strings.LastIndexByte(address, ':')+1], state.VerifiedChains[0], time.Now()}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen = slices.DeleteFunc(c.seen, func(old caller) bool {
		return old.host == latest.host && bytes.Equal(old.chain[0].RawSubject, latest.chain[0].RawSubject) || latest.at.Sub(old.at) > callerMemory
	})
	c.seen = append(c.seen[max(0, len(c.seen)+1-maxCallers):], latest)
}

func (c *Callers) firstToEnd() (first *x509.Certificate) {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, one := range c.seen {
		for _, certificate := range one.chain {
			if first == nil || certificate.NotAfter.Before(first.NotAfter) {
				first = certificate
			}
		}
	}
	return first
}
