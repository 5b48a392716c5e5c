package upstream

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"sync/atomic"

	"k8s.io/client-go/transport"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/config/userfile"
)

// New reads the files that settings name and returns a client. It uses no
// network. A nil dial means the real one.
func New(settings config.Upstream, dial DialFunc) (*Client, error) {
	if dial == nil {
		dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	c := &Client{URL: settings.URL, dial: dial, pools: &pools{byWay: map[way]*pool{}}, moved: new(atomic.Pointer[redirect])}
	if settings.Kubeconfig != "" {
		err := c.loadKubeconfig(settings.Kubeconfig, settings.Replicas)
		if err != nil {
			return nil, fmt.Errorf("upstream.kubeconfig %s: %w", settings.Kubeconfig, err)
		}
		if c.proxy != nil && len(settings.Replicas) > 0 {
			return nil, fmt.Errorf("upstream.replicas cannot be dialled through the proxy-url in %s; remove one of the two", settings.Kubeconfig)
		}
		return c, nil
	}
	err := c.loadTLS(settings.TLS)
	if err != nil {
		return nil, fmt.Errorf("upstream.tls: %w", err)
	}
	return c, nil
}

// read notes each file that the client is made from.
func (c *Client) read(file string, limit userfile.Limit) ([]byte, error) {
	c.Files = append(c.Files, file)
	return userfile.Read(file, limit)
}

func (c *Client) loadTLS(files config.UpstreamTLS) error {
	secure := transport.TLSConfig{ServerName: files.ServerName}
	err := errors.Join(
		inline(c.read, &files.CAFile, &secure.CAData),
		inline(c.read, &files.CertFile, &secure.CertData),
		inline(c.read, &files.KeyFile, &secure.KeyData),
	)
	if err != nil {
		return err
	}
	return c.connect(&transport.Config{TLS: secure})
}

func (c *Client) loadKubeconfig(file string, replicas []string) error {
	text, err := c.read(file, userfile.Document)
	if err != nil {
		return err
	}
	dir, err := filepath.Abs(filepath.Dir(file))
	if err != nil {
		return err
	}
	kubeconfig, err := ParseKubeconfig(text, dir)
	if err != nil {
		return err
	}
	kubeconfig, err = kubeconfig.Inline(c.read)
	if err != nil {
		return err
	}
	cfg, err := kubeconfig.ClientConfig()
	if err != nil {
		return err
	}
	c.URL = kubeconfig.URL
	if user := c.URL.User; user != nil && cfg.Username == "" && cfg.BearerToken == "" {
		cfg.Username = user.Username()
		cfg.Password, _ = user.Password()
	}
	c.URL.User = nil
	if cfg.Proxy != nil {
		c.proxy, err = cfg.Proxy(&http.Request{URL: c.URL})
		if err != nil {
			return err
		}
	}
	if cfg.Insecure && !c.staysOnLoopback(replicas) {
		c.Warnings = append(c.Warnings, file+" sets insecure-skip-tls-verify, so anyone on the path to the webhook can forge an allow; give it a certificate-authority instead")
	}
	settings, err := cfg.TransportConfig()
	if err != nil {
		return err
	}
	return c.connect(settings)
}

// staysOnLoopback reports whether calls cross no network, as a sidecar's do. A name may resolve to anywhere.
func (c *Client) staysOnLoopback(replicas []string) bool {
	return c.proxy == nil && len(replicas) == 0 && net.ParseIP(c.URL.Hostname()).IsLoopback()
}

func (c *Client) connect(settings *transport.Config) error {
	c.HasCredentials = settings.HasBasicAuth() || settings.HasTokenAuth() || settings.HasCertAuth() ||
		settings.HasCertCallback() || settings.WrapTransport != nil
	if settings.HasCertAuth() {
		pair, err := tls.X509KeyPair(settings.TLS.CertData, settings.TLS.KeyData)
		if err != nil {
			return fmt.Errorf("client certificate and key: %w", err)
		}
		c.Certificate = pair.Leaf
	}
	var err error
	c.tls, err = transport.TLSConfigFor(settings)
	if err != nil {
		return err
	}
	if c.tls == nil {
		c.tls = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	c.credentials = settings
	_, err = transport.HTTPWrappersForConfig(settings, http.DefaultTransport)
	return err
}
