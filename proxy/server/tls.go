package server

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/config/userfile"
)

// It leaves out the name, which would reach the open status page.
var errClientName = errors.New("the client's certificate has none of the names in listen.tls.clientNames")

// LoadTLS returns the listener's settings, or nil for plain HTTP.
func LoadTLS(cfg *config.Config) (*tls.Config, error) {
	files := cfg.Listen.TLS
	if files.CertFile == "" {
		return nil, nil //nolint:nilnil // plain HTTP
	}
	pair, err := loadPair(files.CertFile, files.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("listen.tls: certFile %s with keyFile %s: %w", files.CertFile, files.KeyFile, err)
	}
	if err := CheckServing(pair.Leaf, files.ServerName); err != nil {
		return nil, fmt.Errorf("listen.tls.serverName: %s: %w", files.CertFile, err)
	}
	secure := &tls.Config{
		MinVersion:   files.MinVersion,
		Certificates: []tls.Certificate{pair},
		NextProtos:   []string{"h2", "http/1.1"},
		// A resumed session must not outlive the CA that admitted it.
		SessionTicketsDisabled: true,
	}
	if len(files.CipherSuites) > 0 { // to crypto/tls, an empty list that is not nil means none
		secure.CipherSuites = files.CipherSuites
	}
	if !cfg.Listen.HTTP2 {
		secure.NextProtos = []string{"http/1.1"}
	}
	if files.ClientCAFile == "" {
		return secure, nil
	}
	pem, err := userfile.Read(files.ClientCAFile, userfile.Document)
	if err != nil {
		return nil, fmt.Errorf("listen.tls.clientCAFile: %w", err)
	}
	secure.ClientAuth, secure.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !secure.ClientCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("listen.tls.clientCAFile: %s holds no PEM certificate", files.ClientCAFile)
	}
	secure.VerifyConnection = func(state tls.ConnectionState) error {
		if !hasName(state.PeerCertificates, files.ClientNames) {
			return errClientName
		}
		return nil
	}
	return secure, nil
}

func loadPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, certErr := userfile.Read(certFile, userfile.Document)
	key, keyErr := userfile.Read(keyFile, userfile.Document)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

// ErrWrongCertificate is wrapped by the errors of CheckServing.
var ErrWrongCertificate = errors.New("the certificate is not valid")

// CheckServing refuses a certificate that a caller who dials name would refuse,
// whatever it trusts. The name may leave off the domain, as a Service's does when
// its namespace is not known. No name means any certificate.
func CheckServing(leaf *x509.Certificate, name string) error {
	named := leaf.VerifyHostname(name) == nil || slices.ContainsFunc(leaf.DNSNames, func(dns string) bool {
		first, _, _ := strings.Cut(name, ".")
		return strings.HasPrefix(strings.ToLower(strings.Replace(dns, "*", first, 1)), strings.ToLower(name)+".")
	})
	serves := len(leaf.ExtKeyUsage) == 0 || slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageServerAuth) || slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageAny)
	switch {
	case name == "" || named && serves:
		return nil
	case leaf.IsCA: // one that has the name is a self-signed serving certificate, as openssl makes them
		return fmt.Errorf("%w for %s: it is a CA", ErrWrongCertificate, name)
	case !serves:
		return fmt.Errorf("%w for %s: it is a client's", ErrWrongCertificate, name)
	default:
		return fmt.Errorf("%w for %s: it has the names %q and the addresses %v", ErrWrongCertificate, name, leaf.DNSNames, leaf.IPAddresses)
	}
}

// hasName matches the leaf's common name, DNS names and URIs. A wildcard in the
// certificate stands for nothing but itself. No names means any client.
func hasName(chain []*x509.Certificate, names []string) bool {
	if len(names) == 0 || len(chain) == 0 {
		return len(names) == 0
	}
	leaf := chain[0]
	return slices.ContainsFunc(names, func(name string) bool {
		return name == leaf.Subject.CommonName ||
			slices.ContainsFunc(leaf.DNSNames, func(dns string) bool { return strings.EqualFold(dns, name) }) ||
			slices.ContainsFunc(leaf.URIs, func(uri *url.URL) bool { return uri.String() == name })
	})
}

// greet gives each handshake the settings of the last good reload.
func (s *server) greet(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	conn, secure := meterOf(hello.Conn), s.setup.Load().tls
	conn.terms = secure
	var certificate int64
	if secure.ClientAuth != tls.NoClientCert {
		certificate = handshakeFlight
	}
	conn.settle(handshakeFlight, certificate)
	return secure, nil
}

// admits applies clientNames to a connection that may be older than the list: a
// busy one never closes by itself, so a name that was removed would stay in.
func (s *setup) admits(state *tls.ConnectionState) bool {
	return state == nil || hasName(state.PeerCertificates, s.Listen.TLS.ClientNames)
}

// outdates reports that a connection was made on terms that a reload has since changed, such
// as a client CA that is no longer trusted. It is answered, and its caller told to connect again.
func (s *setup) outdates(was *tls.Config) bool {
	now := s.tls
	return was != now && (was.MinVersion != now.MinVersion || !was.ClientCAs.Equal(now.ClientCAs) ||
		!slices.Equal(was.NextProtos, now.NextProtos) || !slices.Equal(was.CipherSuites, now.CipherSuites))
}
