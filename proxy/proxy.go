// Package proxy routes reviews to their webhooks, and puts each webhook's parts
// together. Its exported names serve the breakwater command and describe the
// /status page. The request path itself is package pipeline.
package proxy

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/background"
	"github.com/breakwater/breakwater/proxy/internal/peers"
	"github.com/breakwater/breakwater/proxy/internal/pipeline"
	"github.com/breakwater/breakwater/proxy/internal/pipeline/call"
	"github.com/breakwater/breakwater/proxy/internal/store"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/audit"
	"github.com/breakwater/breakwater/proxy/match"
	"github.com/breakwater/breakwater/proxy/memory"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/health"
)

// Proxy is the handler for reviews.
type Proxy struct {
	log      *zap.Logger
	work     *background.Group
	held     *memory.Pool
	verdicts *store.Store
	audit    *audit.Trail
	// peers is nil if there are none.
	peers *peers.Group
	// routes is the published snapshot, longest path first.
	routes   atomic.Pointer[[]*route]
	unrouted atomic.Uint64
	applying sync.Mutex
	// retired are the gates of webhooks that have left the config, by path.
	retired map[string]*gate
}

// route is one webhook as of one reload: its settings, with the files that they name read.
type route struct {
	config.Webhook
	target                     *call.Target
	canaryToken, callbackToken review.Token
	without                    breaker.Rule
	// These are set when its plan is applied.
	serving  health.Listener
	webhook  *webhook
	pipeline *pipeline.Pipeline
}

// New starts a proxy. With a stateDir it brings back the allows saved there, and
// keeps saving them; a file that cannot be used costs a warning and a cold start.
func New(plan *Plan, stateDir string, log *zap.Logger) *Proxy {
	limit := memory.OfProcess()
	p := &Proxy{log: log, work: background.NewGroup(), held: memory.NewPool(limit), audit: audit.Start(log), retired: map[string]*gate{}}
	p.verdicts = store.Open(stateDir, int(limit.Caches()), plan.env.secret, p.audit, log)
	p.routes.Store(new([]*route))
	p.Apply(plan)
	p.peers = peers.Start(plan.peers, p.verdicts, log)
	p.work.Go(func() { p.verdicts.KeepSaving(p.work.Context()) })
	return p
}

// Apply swaps policy and keeps state: slots in use and open circuits carry over by
// webhook name or path, and verdicts as store.Configure says.
func (p *Proxy) Apply(plan *Plan) {
	p.applying.Lock()
	defer p.applying.Unlock()
	p.audit.Configure(plan.auditFile)
	plan.store.Common = peers.Secrets(plan.peers.Keys)
	remembered := p.verdicts.Configure(plan.store)
	p.peers.Configure(plan.peers)

	old, kept := p.current(), map[string]*webhook{}
	maps.DeleteFunc(p.retired, func(_ string, g *gate) bool { return time.Now().After(g.busyUntil) })
	for _, r := range old {
		if r.webhook.parts.Verdicts == remembered[r.Name] {
			kept[r.Name] = r.webhook
			continue
		}
		r.webhook.retire()
		r.webhook.gate.busyUntil = time.Now().Add(r.Upstream.Timeout)
		p.retired[r.Path] = r.webhook.gate
	}

	routes := plan.routes
	for _, r := range routes {
		r.serving, r.webhook = plan.Serving, kept[r.Name]
		if r.webhook == nil {
			r.webhook = p.startWebhook(r, remembered[r.Name], plan.env)
		} else {
			r.webhook.configure(r)
		}
		r.pipeline = pipeline.New(r.webhook.parts, r.Webhook, r.target, r.callbackToken)
	}
	slices.SortStableFunc(routes, func(a, b *route) int { return cmp.Compare(len(b.Path), len(a.Path)) })
	p.routes.Store(&routes)
	for _, r := range old {
		r.target.Client.Close()
	}
}

// Close cuts off the calls still in flight, waits for them, and saves the state.
// The listener must be closed first.
func (p *Proxy) Close() {
	p.peers.Close()
	p.work.Close()
	for _, r := range p.current() {
		r.target.Client.Close()
	}
	p.verdicts.Close()
	p.audit.Close()
}

// State says how saving the state file has gone. It is nil if there is none.
func (p *Proxy) State() *status.State { return p.verdicts.State() }

func (p *Proxy) current() []*route { return *p.routes.Load() }

// ServeHTTP answers one review, by the webhook with the longest path that matches.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The path may travel on, with our credentials, to a server that resolves "..".
	if !strings.Contains(r.URL.Path+"/", "/../") {
		for _, route := range p.current() {
			if match.Path(route.Path, r.URL.Path) {
				route.pipeline.ServeHTTP(w, r)
				return
			}
		}
	}
	p.unrouted.Add(1)
	pipeline.NoRoute(w)
}
