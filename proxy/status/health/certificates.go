package health

import (
	"crypto/x509"
	"fmt"
	"slices"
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

// Inspect judges certificates by their dates.
func (t *Tracker) Inspect(certificates []Certificate, now time.Time) {
	var first *Certificate
	for i, c := range certificates {
		end := c.NotAfter.UTC().Format(time.RFC3339)
		switch {
		case !now.Before(c.NotAfter):
			t.Fail(CertificatesValid, "Expired", fmt.Sprintf("the %s certificate expired at %s; renew it", c.Role, end))
			return
		case now.Before(c.NotBefore):
			t.Fail(CertificatesValid, "NotYetValid", fmt.Sprintf("the %s certificate is not valid yet; check the clocks", c.Role))
			return
		case ExpiresSoon(c.Certificate, now):
			t.Fail(CertificatesValid, "ExpiresSoon", fmt.Sprintf("the %s certificate expires at %s; renew it", c.Role, end))
			return
		case first == nil || c.NotAfter.Before(first.NotAfter):
			first = &certificates[i]
		}
	}
	if first == nil {
		t.Forget(CertificatesValid, "NoneSeen", "no certificate has been seen yet")
		return
	}
	t.Pass(CertificatesValid, "Valid", fmt.Sprintf("the first to expire is the %s certificate, at %s", first.Role, first.NotAfter.UTC().Format(time.RFC3339)))
}
