package upstream

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"
)

// Stage is a step on the way to a verdict.
type Stage uint8

// The stages, in order.
const (
	DNS Stage = iota
	TCP
	TLS
	Review
)

const reasonLost = "ConnectionLost"

// Error is a failure at a stage. Its text never quotes what the webhook sent,
// as net/http's does, since that may echo a token.
type Error struct {
	Stage Stage
	// Reason is one CamelCase word.
	Reason  string
	Message string
	// Rejected is the webhook's certificate, if that is what failed.
	Rejected *x509.Certificate
	// Status is the HTTP status, if that is what was wrong. AsksForRetry is set if it
	// came with a Retry-After that client-go would obey.
	Status       int
	AsksForRetry bool
	RetryAfter   time.Duration
	// midStream is a TLS alert that may have come after the handshake.
	midStream bool
}

// Unsent reports that the webhook provably never saw the review.
func (e *Error) Unsent() bool { return e.Stage < Review && !e.midStream }

// Lost reports a connection that ended before the reply did.
func (e *Error) Lost() bool { return e.Reason == reasonLost }

func (e *Error) Error() string { return e.Message }

// Explain says where a call failed, and what to look at.
func (c *Client) Explain(err error) *Error {
	var (
		known   *Error
		dns     *net.DNSError
		op      *net.OpError
		verify  *tls.CertificateVerificationError
		timeout net.Error
	)
	address := c.Address()
	timedOut := errors.As(err, &timeout) && timeout.Timeout()
	isOp := func(name string) bool { return errors.As(err, &op) && op.Op == name }
	fail := func(stage Stage, reason, format string, args ...any) *Error {
		return &Error{Stage: stage, Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
	switch dialing := isOp("dial") || isOp("proxyconnect"); {
	case errors.As(err, &known):
		return known
	case errors.As(err, &dns):
		return fail(DNS, "LookupFailed", "cannot resolve %s: %s; check the name, or use an IP address", dns.Name, dns.Err)
	case dialing && timedOut:
		return fail(TCP, "DialTimeout", "connecting to %s timed out; a firewall or NetworkPolicy may be dropping the packets, or the webhook's backlog is full", address)
	case errors.Is(err, syscall.ECONNREFUSED):
		return fail(TCP, "ConnectionRefused", "%s refused the connection; check that the webhook is running and listens there", address)
	case dialing:
		return fail(TCP, "DialFailed", "cannot connect to %s: %v", address, op.Err)
	case errors.As(err, &verify):
		failure := fail(TLS, "CertificateRejected", "the certificate of %s is not trusted: %v; check its dates, the CA and the server name", address, verify.Err)
		if len(verify.UnverifiedCertificates) > 0 {
			failure.Rejected = verify.UnverifiedCertificates[0]
		}
		return failure
	case errors.As(err, new(tls.RecordHeaderError)) || errors.Is(err, http.ErrSchemeMismatch):
		return fail(TLS, "NotTLS", "%s does not speak TLS; use an http URL or the webhook's TLS port", address)
	case isOp("remote error"):
		failure := fail(TLS, "HandshakeRefused", "%s refused the handshake (%v); check the client certificate", address, op.Err)
		alert := op.Err.Error() // its type is not exported
		failure.midStream = !strings.Contains(alert, "certificate") && !strings.Contains(alert, "handshake")
		return failure
	case strings.HasSuffix(err.Error(), "TLS handshake timeout"):
		return fail(TLS, "HandshakeTimeout", "the TLS handshake with %s timed out; its workers may all be busy", address)
	case timedOut:
		return fail(Review, "Timeout", "%s did not finish its reply in time", address)
	case errors.Is(err, context.Canceled):
		return fail(Review, "Canceled", "the call to %s was canceled", address)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE),
		errors.Is(err, net.ErrClosed), strings.HasPrefix(err.Error(), "http2: client conn"), strings.HasPrefix(err.Error(), "http2: server sent GOAWAY"),
		strings.HasPrefix(err.Error(), "stream error") && strings.HasSuffix(err.Error(), "received from peer"):
		return fail(Review, reasonLost, "%s closed the connection before its reply was complete", address)
	case strings.HasPrefix(err.Error(), "getting credentials"):
		return fail(Review, "NoCredentials", "the kubeconfig's credential plugin failed; run it by hand to see why")
	default:
		return fail(Review, "ProtocolError", "%s did not send a valid HTTP reply; check the URL's scheme and port", address)
	}
}
