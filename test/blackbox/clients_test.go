package blackbox

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	tokencache "k8s.io/apiserver/pkg/authentication/token/cache"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	authorizationcel "k8s.io/apiserver/pkg/authorization/cel"
	webhookutil "k8s.io/apiserver/pkg/util/webhook"
	tokenwebhook "k8s.io/apiserver/plugin/pkg/authenticator/token/webhook"
	accesswebhook "k8s.io/apiserver/plugin/pkg/authorizer/webhook"
	"k8s.io/apiserver/plugin/pkg/authorizer/webhook/metrics"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/breakwater/breakwater/test/internal/certs"
	"github.com/breakwater/breakwater/test/internal/harness"
)

const apiAudience = "https://kubernetes.default.svc"

func versions() []string { return []string{"v1", "v1beta1"} }

// endpoint is what a webhook kubeconfig says. Only url is required.
type endpoint struct {
	url      string
	ca       *certs.CA
	client   *certs.Pair
	bearer   string
	proxyURL string
	insecure bool
}

func (e endpoint) kubeconfig(t *testing.T) []byte {
	t.Helper()
	cluster := &clientcmdapi.Cluster{Server: e.url, InsecureSkipTLSVerify: e.insecure, ProxyURL: e.proxyURL}
	if e.ca != nil {
		cluster.CertificateAuthorityData = e.ca.PEM
	}
	credentials := &clientcmdapi.AuthInfo{Token: e.bearer}
	if e.client != nil {
		credentials.ClientCertificateData, credentials.ClientKeyData = e.client.CertPEM, e.client.KeyPEM
	}
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"webhook": cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"apiserver": credentials},
		Contexts:       map[string]*clientcmdapi.Context{"webhook": {Cluster: "webhook", AuthInfo: "apiserver"}},
		CurrentContext: "webhook",
	})
	check(t, err)
	return data
}

// load reads the kubeconfig as kube-apiserver does, and counts what is sent.
func (e endpoint) load(t *testing.T, sent *atomic.Int64) *rest.Config {
	t.Helper()
	dir := t.TempDir()
	check(t, harness.Files{"kubeconfig": e.kubeconfig(t)}.Write(dir))
	config, err := webhookutil.LoadKubeconfig(filepath.Join(dir, "kubeconfig"), nil)
	check(t, err)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return counter{next, sent} })
	return config
}

type counter struct {
	next http.RoundTripper
	sent *atomic.Int64
}

func (c counter) RoundTrip(r *http.Request) (*http.Response, error) {
	c.sent.Add(1)
	return c.next.RoundTrip(r)
}

// tokenClient is kube-apiserver's webhook authenticator behind its cache. It
// retries as often as kube-apiserver does, only sooner.
type tokenClient struct {
	authenticator authenticator.Token
	sent          atomic.Int64
}

// login is what kube-apiserver makes of a token.
type login struct {
	User string
	// Details holds the rest of the identity.
	Details string
	OK      bool
	// Failed reports an error, which kube-apiserver does not cache.
	Failed bool
	// Requests counts what was sent, if the client is not used concurrently.
	Requests int64
}

func newTokenClient(t *testing.T, e endpoint, version string) *tokenClient {
	t.Helper()
	c := &tokenClient{}
	webhook, err := tokenwebhook.New(e.load(t, &c.sent), version, authenticator.Audiences{apiAudience},
		webhookutil.DefaultRetryBackoffWithInitialDelay(time.Millisecond))
	check(t, err)
	c.authenticator = tokencache.New(webhook, false, time.Hour, time.Hour)
	return c
}

func (c *tokenClient) login(token string) login {
	before := c.sent.Load()
	ctx := authenticator.WithAudiences(context.Background(), authenticator.Audiences{apiAudience})
	response, ok, err := c.authenticator.AuthenticateToken(ctx, token)
	result := login{OK: ok, Failed: err != nil, Requests: c.sent.Load() - before}
	if ok {
		u := response.User
		result.User = u.GetName()
		result.Details = fmt.Sprintf("%q %q %q %q", u.GetUID(), u.GetGroups(), u.GetExtra(), response.Audiences)
	}
	return result
}

// accessClient is kube-apiserver's webhook authorizer, as its flags set it up.
type accessClient struct {
	authorizer *accesswebhook.WebhookAuthorizer
	sent       atomic.Int64
}

// access is what kube-apiserver makes of an access review.
type access struct {
	Decision authorizer.Decision
	Reason   string
	Failed   bool
	Requests int64
}

func newAccessClient(t *testing.T, e endpoint, version string) *accessClient {
	t.Helper()
	c := &accessClient{}
	var err error
	c.authorizer, err = accesswebhook.New(e.load(t, &c.sent), version, time.Hour, time.Hour,
		webhookutil.DefaultRetryBackoffWithInitialDelay(time.Millisecond), authorizer.DecisionNoOpinion,
		nil, "test", metrics.NoopAuthorizerMetrics{}, authorizationcel.NewDefaultCompiler())
	check(t, err)
	return c
}

func (c *accessClient) authorize(attributes authorizer.AttributesRecord) access {
	before := c.sent.Load()
	decision, reason, err := c.authorizer.Authorize(context.Background(), attributes)
	return access{Decision: decision, Reason: reason, Failed: err != nil, Requests: c.sent.Load() - before}
}

func listPods(name string, groups ...string) authorizer.AttributesRecord {
	return authorizer.AttributesRecord{
		User: &user.DefaultInfo{Name: name, Groups: groups},
		Verb: "list", Resource: "pods", Namespace: "default", ResourceRequest: true,
	}
}

// secured adds a serving certificate from ca to a config.
func secured(ca *certs.CA, config harness.Config) harness.Options {
	pair := ca.Server()
	if config.Listen == "" {
		config.Listen = "tls: {certFile: tls.crt, keyFile: tls.key}"
	}
	return harness.Options{
		Config: config.YAML(),
		Files:  harness.Files{"tls.crt": pair.CertPEM, "tls.key": pair.KeyPEM, "ca.crt": ca.PEM},
		TLS:    ca.ClientConfig(ca.Client("test")),
	}
}

// mutualTLS is a Config.Listen for secured that requires a client certificate.
const mutualTLS = "tls: {certFile: tls.crt, keyFile: tls.key, clientCAFile: ca.crt}"
