package health

import (
	"crypto/x509"
	"fmt"
	"time"

	"github.com/breakwater/breakwater/proxy/upstream"
)

const (
	unreachable = "Unreachable"
	// expiryWarning is the earliest that a certificate counts as expiring. A
	// short-lived one does only in the last tenth of its life.
	expiryWarning = 14 * 24 * time.Hour
)

func stageType(stage upstream.Stage) Type {
	return [...]Type{Resolves, Connects, Handshakes, Answers}[stage]
}

// Reached records that every stage up to and including last has passed.
func (t *Tracker) Reached(last upstream.Stage) {
	passes := [...][2]string{
		{"Resolved", "the webhook's address is known"},
		{"Connected", "the webhook accepts connections"},
		{"Completed", "the TLS handshake succeeds"},
		{"Answered", "the webhook answers reviews in time"},
	}
	for stage := upstream.DNS; stage <= last; stage++ {
		t.Pass(stageType(stage), passes[stage][0], passes[stage][1])
	}
}

// Reconnected records a check that passed without sending a review. It proves
// nothing of answers, except that their last failure no longer applies.
func (t *Tracker) Reconnected(last upstream.Stage) {
	t.Reached(last)
	for _, c := range t.Conditions() {
		if c.Type == Answers && c.Reason == unreachable {
			t.Forget(Answers, "NoTraffic", "the webhook is reachable again, and has had no review since")
		}
	}
}

// Failed records a failure at one stage, and so a pass of those before it.
func (t *Tracker) Failed(err *upstream.Error) {
	if err.Rejected != nil {
		t.SawCertificate(err.Rejected)
	}
	if err.Stage > upstream.DNS {
		t.Reached(err.Stage - 1)
	}
	t.Fail(stageType(err.Stage), err.Reason, err.Message)
	if err.Stage == upstream.Review {
		return
	}
	for stage := err.Stage + 1; stage < upstream.Review; stage++ {
		t.Forget(stageType(stage), unreachable, "an earlier stage fails")
	}
	t.Fail(Answers, unreachable, err.Message)
}

// Certificate is one certificate on the path of a review.
type Certificate struct {
	// Role is its label in metrics.
	Role string
	*x509.Certificate
}

// ServingRole is the role of the listener's certificate.
const ServingRole = "serving"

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
