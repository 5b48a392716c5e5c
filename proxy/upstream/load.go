package upstream

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"

	"github.com/breakwater/breakwater/config"
)

// New reads the files that settings name and returns a client. It uses no
// network. A nil dial means the real one.
func New(settings config.Upstream, dial DialFunc) (*Client, error) {
	if dial == nil {
		dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	c := &Client{URL: settings.URL, dial: dial, replicas: &replicas{byAddress: map[string]*Client{}}}
	if settings.Kubeconfig != "" {
		if err := c.loadKubeconfig(settings.Kubeconfig, settings.Replicas); err != nil {
			return nil, fmt.Errorf("upstream.kubeconfig %s: %w", settings.Kubeconfig, err)
		}
		if c.proxy != nil && len(settings.Replicas) > 0 {
			return nil, fmt.Errorf("upstream.replicas cannot be dialled through the proxy-url in %s; remove one of the two", settings.Kubeconfig)
		}
		return c, nil
	}
	files := settings.TLS
	err := c.connect(&transport.Config{TLS: transport.TLSConfig{
		CAFile: files.CAFile, CertFile: files.CertFile, KeyFile: files.KeyFile, ServerName: files.ServerName,
	}})
	if err != nil {
		return nil, fmt.Errorf("upstream.tls: %w", err)
	}
	return c, nil
}

// loadKubeconfig reads the file as kube-apiserver does, less the fallback to an
// in-cluster config, which would point us at kube-apiserver itself.
func (c *Client) loadKubeconfig(file string, replicas []string) error {
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: file}
	raw, err := rules.Load()
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission) {
		return err
	} else if err != nil {
		return unreadableKubeconfig(err)
	}
	cfg, err := clientcmd.NewNonInteractiveClientConfig(*raw, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		if context := raw.Contexts[raw.CurrentContext]; context != nil {
			return fmt.Errorf("it names no server: context %q uses cluster %q, which is missing or has none", raw.CurrentContext, context.Cluster)
		}
		return errors.New("it names no server; it needs a current-context whose cluster has one")
	} else if err != nil {
		return err
	}
	if c.URL, _, err = rest.DefaultServerUrlFor(cfg); err != nil || c.URL.Scheme != "http" && c.URL.Scheme != "https" {
		return errors.New("its server is not an http or https URL")
	}
	// client-go drops the query and any trailing slash.
	c.URL.RawQuery, c.URL.Fragment, c.URL.RawPath = "", "", ""
	if c.URL.Path != "" {
		c.URL.Path = path.Clean(c.URL.Path)
	}
	if user := c.URL.User; user != nil && cfg.Username == "" && cfg.BearerToken == "" {
		cfg.Username = user.Username()
		cfg.Password, _ = user.Password()
	}
	c.URL.User = nil
	if cfg.Proxy != nil {
		if c.proxy, err = cfg.Proxy(&http.Request{URL: c.URL}); err != nil {
			return err
		}
	}
	if cfg.Insecure && !c.staysOnLoopback(replicas) {
		c.Warnings = append(c.Warnings, file+" sets insecure-skip-tls-verify, so anyone on the path to the webhook can forge an allow; give it a certificate-authority instead")
	}
	c.Files = append(c.Files, file)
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
	files := &settings.TLS
	named := []string{files.CAFile, files.CertFile, files.KeyFile, settings.BearerTokenFile}
	c.Files = append(c.Files, slices.DeleteFunc(named, func(name string) bool { return name == "" })...)
	c.HasCredentials = settings.HasBasicAuth() || settings.HasTokenAuth() || settings.HasCertAuth() ||
		settings.HasCertCallback() || settings.WrapTransport != nil

	// Hand client-go bytes, not names. It would reload the files on its own, and
	// take an empty CA file to mean the system's roots.
	if err := errors.Join(
		inline(&files.CAFile, &files.CAData), inline(&files.CertFile, &files.CertData), inline(&files.KeyFile, &files.KeyData),
	); err != nil {
		return err
	}
	if settings.HasCertAuth() {
		pair, err := tls.X509KeyPair(files.CertData, files.KeyData)
		if err != nil {
			return fmt.Errorf("client certificate and key: %w", err)
		}
		c.Certificate = pair.Leaf
	}
	var err error
	if c.tls, err = transport.TLSConfigFor(settings); err != nil {
		return err
	}
	if c.tls == nil {
		c.tls = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	c.credentials = settings
	return c.open()
}

func inline(file *string, data *[]byte) (err error) {
	if *file == "" || len(*data) > 0 {
		return nil
	}
	if *data, err = os.ReadFile(*file); err == nil && len(*data) == 0 {
		err = fmt.Errorf("%s is empty", *file)
	}
	*file = ""
	return err
}

// unreadableKubeconfig keeps the parser's words up to the first value it quotes,
// since that could be a credential.
func unreadableKubeconfig(err error) error {
	if strings.Contains(err.Error(), "no kind ") {
		return errors.New("it is not a kubeconfig: it needs apiVersion: v1 and kind: Config")
	}
	_, cause, found := strings.Cut(err.Error(), `": `)
	if !found {
		cause = err.Error()
	}
	if i := strings.IndexAny(cause, "`\"'{"); i >= 0 {
		cause = cause[:i] + "..."
	}
	return fmt.Errorf("it is not a kubeconfig: %s", cause)
}
