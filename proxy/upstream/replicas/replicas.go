// Package replicas turns a list of addresses and names into the addresses to dial,
// and keeps that current.
package replicas

import (
	"context"
	"maps"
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
	// resolved holds the last answer for each name, which stands while DNS is down.
	resolved map[string][]netip.Addr
}

// NewResolver returns a resolver with an empty list. publish gets the addresses
// whenever they may have changed, one call at a time.
func NewResolver(lookup LookupFunc, publish func([]string)) *Resolver {
	return &Resolver{lookup: lookup, publish: publish, changed: make(chan struct{}, 1), resolved: map[string][]netip.Addr{}}
}

// Configure takes a list of host:port and publishes at once, with no lookup. Until
// it has resolved, a name stands for itself.
func (r *Resolver) Configure(list []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.list = list
	names := r.names()
	maps.DeleteFunc(r.resolved, func(name string, _ []netip.Addr) bool { return !slices.Contains(names, name) })
	r.publish(r.addresses())
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// Run resolves the names again and again, until ctx ends.
func (r *Resolver) Run(ctx context.Context) {
	for wait := resolveEvery; ; {
		timer := time.NewTimer(wait)
		select {
		case <-ctx.Done():
			timer.Stop()
			return
		case <-r.changed:
			timer.Stop()
		case <-timer.C:
		}
		if wait = resolveEvery; !r.resolve(ctx) {
			wait = retryEvery
		}
	}
}

// resolve reports whether every name has an answer, new or old.
func (r *Resolver) resolve(ctx context.Context) bool {
	r.mu.Lock()
	names := r.names()
	r.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var lookups sync.WaitGroup
	for _, name := range names {
		lookups.Go(func() {
			found, err := r.lookup(ctx, "ip", name)
			if err != nil || len(found) == 0 {
				return
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			r.resolved[name] = oneFamily(found)
			r.publish(r.addresses())
		})
	}
	lookups.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return !slices.ContainsFunc(names, func(name string) bool { return r.resolved[name] == nil })
}

// oneFamily prefers IPv4. A server with an address of each family would otherwise
// count as two replicas, and get twice its cap.
func oneFamily(found []netip.Addr) []netip.Addr {
	var v4, v6 []netip.Addr
	for _, addr := range found {
		if addr = addr.Unmap(); addr.Is4() {
			v4 = append(v4, addr)
		} else {
			v6 = append(v6, addr)
		}
	}
	if len(v4) == 0 {
		v4 = v6
	}
	slices.SortFunc(v4, netip.Addr.Compare)
	return v4[:min(len(v4), maxPerName)]
}

func (r *Resolver) names() (names []string) {
	for _, address := range r.list {
		host, _, _ := net.SplitHostPort(address)
		if _, err := netip.ParseAddr(host); err != nil && !slices.Contains(names, host) {
			names = append(names, host)
		}
	}
	return names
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
