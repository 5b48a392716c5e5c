package upstream

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"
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
	c := &Client{dial: dial, pools: new(pools)}
	err := c.load(settings)
	switch {
	case err != nil && settings.Kubeconfig != "":
		return nil, fmt.Errorf("upstream.kubeconfig %s: %w", settings.Kubeconfig, err)
	case err != nil:
		return nil, fmt.Errorf("upstream.tls: %w", err)
	case c.proxy != nil && len(settings.Replicas) > 0:
		return nil, fmt.Errorf("upstream.replicas cannot be dialled through the proxy-url in %s; remove one of the two", settings.Kubeconfig)
	}
	return c, nil
}

// read notes each file that the client is made from.
func (c *Client) read(file string, limit userfile.Limit) ([]byte, error) {
	c.Files = append(c.Files, file)
	return userfile.Read(file, limit)
}

// kubeconfig returns the one that settings name, or the one that their url and tls amount to.
func (c *Client) kubeconfig(settings config.Upstream) (*Kubeconfig, error) {
	if files := settings.TLS; settings.Kubeconfig == "" {
		return &Kubeconfig{
			URL:     new(*settings.URL),
			Cluster: &api.Cluster{Server: settings.URL.String(), CertificateAuthority: files.CAFile, TLSServerName: files.ServerName},
			User:    &api.AuthInfo{ClientCertificate: files.CertFile, ClientKey: files.KeyFile},
		}, nil
	}
	text, readErr := c.read(settings.Kubeconfig, userfile.Document)
	dir, dirErr := filepath.Abs(filepath.Dir(settings.Kubeconfig))
	if err := cmp.Or(readErr, dirErr); err != nil {
		return nil, err
	}
	return ParseKubeconfig(text, dir)
}

func (c *Client) load(settings config.Upstream) error {
	kubeconfig, err := c.kubeconfig(settings)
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
		c.proxy, _ = cfg.Proxy(nil) // it is http.ProxyURL of the proxy-url
	}
	// A sidecar's calls cross no network. A name may resolve to anywhere.
	local := c.proxy == nil && len(settings.Replicas) == 0 && net.ParseIP(c.URL.Hostname()).IsLoopback()
	if cfg.Insecure && !local {
		c.Warnings = append(c.Warnings, settings.Kubeconfig+" sets insecure-skip-tls-verify, so anyone on the path to the webhook can forge an allow; give it a certificate-authority instead")
	}
	return c.secure(cfg)
}

func (c *Client) secure(cfg *rest.Config) error {
	settings, err := cfg.TransportConfig()
	if err != nil {
		return err
	}
	c.HasCredentials = settings.HasBasicAuth() || settings.HasTokenAuth() || settings.HasCertAuth() ||
		settings.HasCertCallback() || settings.WrapTransport != nil
	if settings.HasCertAuth() {
		pair, err := tls.X509KeyPair(settings.TLS.CertData, settings.TLS.KeyData)
		if err != nil {
			return fmt.Errorf("client certificate and key: %w", err)
		}
		c.Certificate = pair.Leaf
	}
	secure, err := transport.TLSConfigFor(settings)
	if err != nil {
		return err
	}
	c.tls, c.credentials = cmp.Or(secure, &tls.Config{MinVersion: tls.VersionTLS12}), settings
	_, err = transport.HTTPWrappersForConfig(settings, http.DefaultTransport)
	return err
}
