package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/url"
	"time"
)

// refusalWait is many round trips within a cluster.
const refusalWait = 250 * time.Millisecond

// Address is the host and port that we connect to.
func (c *Client) Address() string {
	return cmp.Or(c.address, hostPort(cmp.Or(c.proxy, c.URL)))
}

func hostPort(u *url.URL) string {
	port := u.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443", "socks5": "1080"}[u.Scheme]
	}
	return net.JoinHostPort(u.Hostname(), port)
}

// UsesTLS reports whether calls have a TLS stage.
func (c *Client) UsesTLS() bool { return c.URL.Scheme == "https" }

// Probe goes through the stages before Review on a connection of its own, and
// sends no request. It returns the last stage passed, and the webhook's
// certificate if it got that far. Through a proxy it stops at TCP.
func (c *Client) Probe(ctx context.Context) (Stage, *x509.Certificate, *Error) {
	conn, err := c.dial(ctx, "tcp", c.Address())
	if err != nil {
		return DNS, nil, c.Explain(err)
	}
	defer func() { _ = conn.Close() }()
	if !c.UsesTLS() || c.proxy != nil {
		return TCP, nil, nil
	}
	settings := c.tls.Clone()
	settings.ServerName = cmp.Or(settings.ServerName, c.URL.Hostname())
	secure, err := handshake(ctx, conn, settings)
	if err != nil {
		failure := c.Explain(err)
		if failure.Stage == Review {
			failure = &Error{Stage: TLS, Reason: "HandshakeFailed", Message: "the TLS handshake with " + c.Address() + " was cut off or timed out"}
		}
		return TCP, nil, failure
	}
	_ = secure.Close()
	return TLS, secure.ConnectionState().PeerCertificates[0], nil
}

// handshake also hears a refusal of our certificate, or of our lack of one, which
// TLS 1.3 sends only after the client is done.
func handshake(ctx context.Context, conn net.Conn, settings *tls.Config) (*tls.Conn, error) {
	asked, ours := false, settings.GetClientCertificate
	settings.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		asked = true
		if ours == nil {
			return new(tls.Certificate), nil
		}
		return ours(request)
	}
	secure := tls.Client(conn, settings)
	if err := secure.HandshakeContext(ctx); err != nil || !asked {
		return secure, err
	}
	_ = conn.SetReadDeadline(time.Now().Add(refusalWait))
	_, err := secure.Read(make([]byte, 1))
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return secure, err
	}
	return secure, nil
}
