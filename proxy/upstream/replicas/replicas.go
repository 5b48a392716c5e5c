// Package replicas turns a list of addresses and names into the addresses to dial,
// and keeps that current.
package replicas

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	resolveEvery = 10 * time.Second
	// A name that has never resolved is tried again sooner.
	retryEvery    = time.Second
	lookupTimeout = 5 * time.Second
	maxPerName    = 64
)

// LookupFunc resolves a name, as net.Resolver.LookupNetIP does.
type LookupFunc func(ctx context.Context, network, host string) ([]netip.Addr, error)

// Resolver follows one webhook's list.
type Resolver struct {
	lookup  LookupFunc
	publish func(addresses []string)
	changed chan struct{}

	mu   sync.Mutex
	list []string
	// resolved has each name in the list, and its last answer, which stands while DNS is down.
	resolved map[string][]netip.Addr
}

// NewResolver returns a resolver with an empty list. publish gets the addresses
// whenever they may have changed, one call at a time.
func NewResolver(lookup LookupFunc, publish func([]string)) *Resolver {
	return &Resolver{lookup: lookup, publish: publish, changed: make(chan struct{}, 1)}
}

// Configure takes a list of host:port and publishes at once, with no lookup. Until
// it has resolved, a name stands for itself.
func (r *Resolver) Configure(list []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	resolved := map[string][]netip.Addr{}
	for _, address := range list {
		host, _, _ := net.SplitHostPort(address)
		if _, err := netip.ParseAddr(host); err != nil {
			resolved[host] = r.resolved[host]
		}
	}
	r.list, r.resolved = list, resolved
	r.publish(r.addresses())
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// Run resolves the names again and again, until ctx ends.
func (r *Resolver) Run(ctx context.Context) {
	for wait := resolveEvery; ; wait = r.resolve(ctx) {
		select {
		case <-ctx.Done():
			return
		case <-r.changed:
		case <-time.After(wait):
		}
	}
}

// resolve returns how long to wait until the next time.
func (r *Resolver) resolve(ctx context.Context) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var lookups sync.WaitGroup
	r.mu.Lock()
	resolved := r.resolved // if Configure replaces it meanwhile, these answers are dropped
	for name := range resolved {
		lookups.Go(func() {
			found, err := r.lookup(ctx, "ip", name)
			if err != nil || len(found) == 0 {
				return
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			resolved[name] = oneFamily(found)
			r.publish(r.addresses())
		})
	}
	r.mu.Unlock()
	lookups.Wait()
	for _, found := range resolved {
		if found == nil {
			return retryEvery
		}
	}
	return resolveEvery
}

// oneFamily prefers IPv4. A server with an address of each family would otherwise
// count as two replicas, and get twice its cap.
func oneFamily(found []netip.Addr) (kept []netip.Addr) {
	for _, addr := range found {
		kept = append(kept, addr.Unmap())
	}
	slices.SortFunc(kept, netip.Addr.Compare) // IPv4 first
	if kept[0].Is4() {
		kept = slices.DeleteFunc(kept, netip.Addr.Is6)
	}
	return kept[:min(len(kept), maxPerName)]
}

func (r *Resolver) addresses() []string {
	var addresses []string
	for _, address := range r.list {
		host, port, _ := net.SplitHostPort(address)
		if r.resolved[host] == nil {
			addresses = append(addresses, address)
		}
		for _, addr := range r.resolved[host] {
			addresses = append(addresses, net.JoinHostPort(addr.String(), port))
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
