package worlds

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy"
	"github.com/breakwater/breakwater/test/internal/certs"
)

// Contender is what stands between kube-apiserver and the webhook. The zero value
// is Breakwater with the world's own settings.
type Contender struct {
	NoProxy  bool
	Settings Settings
	// Without is a rule of the gate to leave out.
	Without breaker.Rule
	// Watch, if set, is shown the running proxy each second, so that it can read its
	// Status, and once more when every client has its answer.
	Watch func(at time.Duration, p *proxy.Proxy)
	// Log defaults to none.
	Log *zap.Logger
}

// simulation is one playing of a world on fake time.
type simulation struct {
	*testing.T
	World
	network *network
	hook    *Webhook
	// ca is nil without TLS.
	ca *certs.CA
}

// Simulate plays a world on fake time.
func Simulate(t *testing.T, w World, c Contender) (result Result) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &simulation{T: t, World: w, network: &network{buffered: w.HTTP2, listeners: map[string]*listener{}}}
		// This cleanup runs last, and lets idle connections and timers run out.
		t.Cleanup(func() { time.Sleep(5 * time.Minute) })
		s.startWebhook()
		api := &apiserver{world: w, lookups: map[reviewID]*lookup{}}
		switch {
		case !c.NoProxy:
			api.post = s.throughProxies(c)
		case len(s.hook.replicas) > 1:
			api.post = s.overConnections()
		default:
			api.post = s.withNoConnections
		}
		result = s.hook.Play(t.Context(), api.ask)
	})
	return result
}

func (s *simulation) startWebhook() {
	var cert *tls.Certificate
	if s.HTTP2 {
		s.ca = certs.NewCA("worlds")
		cert = new(s.ca.Issue(certs.Spec{Name: "webhook", Hosts: []string{fmt.Sprint("10.0.0.", max(1, len(s.Replicas))+1), "10.0.0.1"}}).TLS())
	}
	var err error
	if s.hook, err = Serve(s.World, s.network.listen, cert); err != nil {
		s.Fatal(err)
	}
	s.Cleanup(s.hook.Close)
}

func (s *simulation) url(address string) string {
	if s.HTTP2 {
		return "https://" + address
	}
	return "http://" + address
}

func (s *simulation) throughProxies(c Contender) func(context.Context, Review) response {
	settings, addresses := s.Settings.With(c.Settings), []string{s.hook.Address}
	if s.Layout == Sidecars {
		addresses = s.hook.Addresses
	}
	if s.Layout == Listed {
		settings = settings.With(Listing(s.hook.Addresses))
	}
	if s.ca != nil {
		file := filepath.Join(s.TempDir(), "ca.crt")
		if err := os.WriteFile(file, s.ca.PEM, 0o600); err != nil {
			s.Fatal(err)
		}
		settings = settings.With(Settings{Upstream: []string{fmt.Sprintf("tls: {caFile: %q}", file)}})
	}
	var proxies []*proxy.Proxy
	for _, address := range addresses {
		proxies = append(proxies, s.startProxy(c, settings.YAML(s.url(address))))
	}
	var turn atomic.Int64
	return func(ctx context.Context, r Review) response {
		reply := httptest.NewRecorder()
		proxies[int(turn.Add(1))%len(proxies)].ServeHTTP(reply, s.request(ctx, "", r))
		if ctx.Err() != nil {
			return response{}
		}
		return readResponse(reply.Code, reply.Header(), reply.Body.Bytes())
	}
}

func (s *simulation) startProxy(c Contender, webhook string) *proxy.Proxy {
	cfg, err := config.Parse("breakwater.yaml", []byte("webhooks: ["+webhook+"]"))
	if err != nil {
		s.Fatal(err)
	}
	plan, err := proxy.PrepareSimulated(cfg, proxy.Simulation{Dial: s.network.dial, Lookup: s.network.lookup, Without: c.Without, Seed: s.Seed + 1})
	if err != nil {
		s.Fatal(err)
	}
	if c.Log == nil {
		c.Log = zap.NewNop()
	}
	p := proxy.New(plan, "", c.Log)
	s.Cleanup(p.Close)
	if c.Watch != nil {
		watched := make(chan struct{})
		s.Cleanup(func() { <-watched })
		go func() {
			defer close(watched)
			for s.Context().Err() == nil {
				sleep(s.Context(), time.Second)
				c.Watch(s.hook.elapsed(), p)
			}
		}()
	}
	synctest.Wait()
	return p
}

// overConnections keeps as many idle connections as client-go does.
func (s *simulation) overConnections() func(context.Context, Review) response {
	transport := &http.Transport{DialContext: s.network.dial, ForceAttemptHTTP2: true, IdleConnTimeout: 90 * time.Second}
	if s.ca != nil {
		transport.TLSClientConfig = s.ca.ClientConfig(nil)
	}
	if s.ca != nil || s.Kind == Admission {
		transport.MaxIdleConnsPerHost = 25
	}
	return func(ctx context.Context, r Review) response {
		resp, err := transport.RoundTrip(s.request(ctx, s.url(s.hook.Address), r))
		if err != nil {
			return failedResponse(err)
		}
		defer func() { _ = resp.Body.Close() }()
		body, err := io.ReadAll(resp.Body)
		if err != nil {
			return failedResponse(err)
		}
		return readResponse(resp.StatusCode, resp.Header, body)
	}
}

// withNoConnections is much cheaper, and the same where there is one replica.
func (s *simulation) withNoConnections(ctx context.Context, r Review) response {
	answered := make(chan Reply, 1)
	go func() { answered <- s.hook.answer(s.hook.replicas[0], r.id) }()
	select {
	case <-ctx.Done():
		return response{}
	case reply := <-answered:
		switch reply {
		case Allow:
			return response{status: http.StatusOK, decision: Granted}
		case Deny:
			return response{status: http.StatusOK, decision: Rejected}
		case Reset, Down:
			return response{reset: reply == Reset}
		case throttled:
			return response{status: http.StatusTooManyRequests, retryAfter: time.Second}
		default:
			return response{status: int(reply)}
		}
	}
}

// Listing is the setting that names a webhook's replicas.
func Listing(addresses []string) Settings {
	return Settings{Upstream: []string{"replicas: ['" + strings.Join(addresses, "', '") + "']"}}
}

// YAML is one entry of a config's webhooks.
func (s Settings) YAML(url string) string {
	keys := []string{"upstream: {" + strings.Join(append([]string{"url: '" + url + "'"}, s.Upstream...), ", ") + "}"}
	if s.Observe {
		keys = append(keys, "mode: observe")
	}
	if s.MaxConcurrent > 0 {
		keys = append(keys, fmt.Sprintf("limits: {maxConcurrent: %d}", s.MaxConcurrent))
	}
	return "{" + strings.Join(append(keys, s.Webhook...), ", ") + "}"
}
