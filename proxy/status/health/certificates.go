package health

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// expiryWarning is the earliest that a certificate counts as expiring. A
// short-lived one does only in the last tenth of its life.
const expiryWarning = 14 * 24 * time.Hour

// Certificate is one certificate on the path of a review.
type Certificate struct {
	// Role is its label in metrics.
	Role Role
	*x509.Certificate
}

// Role says whose a certificate is.
type Role string

// The roles.
const (
	Upstream       Role = "upstream"
	UpstreamClient Role = "upstream_client"
	Serving        Role = "serving"
	Caller         Role = "caller"
)

// Known leaves out the certificates that have not been seen.
func Known(all ...Certificate) []Certificate {
	return slices.DeleteFunc(all, func(c Certificate) bool { return c.Certificate == nil })
}

// SawCertificate records the webhook's certificate. nil forgets it.
func (t *Tracker) SawCertificate(c *x509.Certificate) { t.certificate.Store(c) }

// Certificate returns the last certificate that the webhook showed, or nil.
func (t *Tracker) Certificate() *x509.Certificate { return t.certificate.Load() }

// ExpiresSoon reports whether it is time to renew a certificate.
func ExpiresSoon(c *x509.Certificate, now time.Time) bool {
	return c.NotAfter.Sub(now) < min(expiryWarning, c.NotAfter.Sub(c.NotBefore)/10)
}

// Inspect judges certificates by their dates, and tells of the first to expire.
func (t *Tracker) Inspect(certificates []Certificate, now time.Time) {
	if len(certificates) == 0 {
		t.Forget(CertificatesValid, "NoneSeen", "no certificate has been seen yet")
		return
	}
	slices.SortStableFunc(certificates, func(a, b Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	end := func(c Certificate) string { return c.NotAfter.UTC().Format(time.RFC3339) }
	for _, c := range certificates {
		switch {
		case !now.Before(c.NotAfter):
			t.Fail(CertificatesValid, "Expired", fmt.Sprintf("the %s certificate expired at %s; renew it", c.Role, end(c)))
		case now.Before(c.NotBefore):
			t.Fail(CertificatesValid, "NotYetValid", fmt.Sprintf("the %s certificate is not valid yet; check the clocks", c.Role))
		case ExpiresSoon(c.Certificate, now):
			t.Fail(CertificatesValid, "ExpiresSoon", fmt.Sprintf("the %s certificate expires at %s; renew it", c.Role, end(c)))
		default:
			continue
		}
		return
	}
	t.Pass(CertificatesValid, "Valid", fmt.Sprintf("the first to expire is the %s certificate, at %s", certificates[0].Role, end(certificates[0])))
}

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
