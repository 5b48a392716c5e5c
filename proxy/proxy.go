// Package proxy is the path of a review from kube-apiserver to a webhook and
// back: request.go reads top to bottom. Its exported names serve the breakwater
// command and describe the /status page.
package proxy

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/proxy/internal/cache"
	"github.com/breakwater/breakwater/proxy/internal/state"
)

// Proxy is the handler for reviews.
type Proxy struct {
	log    *zap.Logger
	hasher *cache.Hasher
	// policies is the published snapshot, longest path first.
	policies atomic.Pointer[[]*policy]
	unrouted atomic.Uint64

	// Shared work belongs to the process, not to its first caller: it runs under
	// ctx, and Close waits for it.
	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup
	// closing keeps work from growing while Close waits for it.
	closing sync.RWMutex

	applying sync.Mutex
	keeper   keeper
}

// New starts a proxy. With a stateDir it brings back the allows saved there, and
// keeps saving them; a file that cannot be used costs a warning and a cold start.
func New(plan *Plan, stateDir string, log *zap.Logger) *Proxy {
	p := &Proxy{log: log, keeper: keeper{dir: state.Dir(stateDir)}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.policies.Store(new([]*policy))
	saved := p.loadState()
	p.hasher = &cache.Hasher{Secret: saved.Secret}
	p.apply(plan, saved.Webhooks)
	if stateDir != "" {
		p.spawn(p.keepSaving)
	}
	return p
}

// Apply swaps policy and keeps state: caches, slots in use and open circuits
// carry over by webhook name.
func (p *Proxy) Apply(plan *Plan) { p.apply(plan, nil) }

func (p *Proxy) apply(plan *Plan, saved map[string]state.Webhook) {
	p.applying.Lock()
	defer p.applying.Unlock()
	old := map[string]*policy{}
	for _, pol := range p.current() {
		old[pol.Name] = pol
	}
	for _, pol := range plan.policies {
		pol.serving = plan.Serving
		if pol.Canary.TokenFile != "" {
			pol.canaryID = p.hasher.Sum(cache.OfCanary, nil, pol.identity, pol.canaryToken.Reveal())
		}
		if previous, ok := old[pol.Name]; ok {
			previous.hook.configure(pol)
			previous.client.Close()
			delete(old, pol.Name)
		} else {
			p.startWebhook(pol, saved[pol.Name])
		}
	}
	policies := slices.SortedStableFunc(slices.Values(plan.policies), func(a, b *policy) int {
		return cmp.Compare(len(b.Path), len(a.Path))
	})
	p.policies.Store(&policies)
	for _, gone := range old {
		gone.hook.retire()
		gone.client.Close()
	}
}

// Close cuts off the calls still in flight, waits for them, and saves the state.
// The listener must be closed first.
func (p *Proxy) Close() {
	p.closing.Lock()
	p.cancel()
	p.closing.Unlock()
	p.work.Wait()
	for _, pol := range p.current() {
		pol.client.Close()
	}
	_ = p.save(false) // save logs its own failure
}

// spawn runs shared work. Work that a straggler starts after Close ends at once,
// since its context has.
func (p *Proxy) spawn(work func()) {
	p.closing.RLock()
	defer p.closing.RUnlock()
	if p.ctx.Err() != nil {
		go work()
		return
	}
	p.work.Go(work)
}

func (p *Proxy) current() []*policy { return *p.policies.Load() }

// route returns the policy with the longest path that matches, or nil.
func (p *Proxy) route(path string) *policy {
	// The path may travel on, with our credentials, to a server that resolves "..".
	if strings.Contains(path+"/", "/../") {
		return nil
	}
	for _, pol := range p.current() {
		if pol.serves(path) {
			return pol
		}
	}
	return nil
}
